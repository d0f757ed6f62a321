#include "sim/kernel/cpu_time.h"

#include "reduce/partial.h"
#include "sim/kernel/scheduler.h"
#include "tensor/dtype.h"

/* Shorter copies are mostly of structs, the simulator's own among them. */
enum { SHORTEST_CHARGED = 1024, SOCKET_CALL_NANOSECONDS = 2000 };

int64_t core_bandwidth;
void (*on_read)(const void *from, size_t bytes), (*on_write)(const void *to, size_t bytes);

static void spend(int64_t overhead, size_t bytes)
{
    if (!core_bandwidth || !current)
        return;
    int64_t time = overhead + (int64_t)bytes * AM__SECOND / core_bandwidth;
    current->process->time_on_data += time;
    sleep_for(time);
}

void charge_socket_call(size_t bytes)
{
    spend(SOCKET_CALL_NANOSECONDS, bytes);
}

static void take_in(const void *const *inputs, int count, size_t bytes)
{
    if ((size_t)count * bytes >= SHORTEST_CHARGED)
        spend(0, (size_t)count * bytes);
    for (int i = 0; i < count && on_read; i++)
        on_read(inputs[i], bytes);
}

static void give_out(const void *to, size_t bytes)
{
    if (on_write)
        on_write(to, bytes);
}

void *__wrap_memcpy(void *to, const void *from, size_t bytes)
{
    take_in(&from, 1, bytes);
    __real_memcpy(to, from, bytes);
    give_out(to, bytes);
    return to;
}

void __real_am__copy_non_temporal(char *to, const char *from, size_t bytes);
void __wrap_am__copy_non_temporal(char *to, const char *from, size_t bytes)
{
#ifdef __x86_64__ /* elsewhere it is a memcpy, which is charged */
    take_in((const void *[]){from}, 1, bytes);
#endif
    __real_am__copy_non_temporal(to, from, bytes);
    give_out(to, bytes);
}

void __real_am__reduce(const struct am__reduction *reduction, const void *const *inputs, void *out,
                       size_t count);
void __wrap_am__reduce(const struct am__reduction *reduction, const void *const *inputs, void *out,
                       size_t count)
{
    take_in(inputs, reduction->parts, count * am__width(reduction->dtype));
    __real_am__reduce(reduction, inputs, out, count);
    give_out(out, count * am__width(reduction->dtype));
}
