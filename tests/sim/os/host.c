/* Simulates what a process can ask about itself and its host: os/clock.h, os/process.h, os/cpu.h,
 * os/memory_limit.h, and libsodium's random bytes. No answer depends on the real machine. */
#include <stdio.h>

#include "os/cpu.h"
#include "os/memory_limit.h"
#include "os/process.h"
#include "sim/kernel/scheduler.h"

enum { LAUNCHER_PID = 2 };
#define MEMORY_BYTES ((size_t)1 << 40)
#define TIMER_TICK (4 * AM__MILLISECOND)
#define BOOT_TIME (1700000000 * AM__SECOND)

int64_t am__now(void)
{
    enter_kernel();
    return sim_now;
}

int64_t am__coarse_now(void)
{
    return am__now() / TIMER_TICK * TIMER_TICK;
}

int64_t am__wall_clock(void)
{
    return BOOT_TIME + sim_now;
}

int am__pid(void)
{
    return current->process->pid;
}

int am__parent_pid(void)
{
    return LAUNCHER_PID;
}

int am__parent_of(int pid)
{
    return pid == LAUNCHER_PID ? 0 : LAUNCHER_PID;
}

bool am__started_with_same(int pid, const char *variable)
{
    (void)pid, (void)variable;
    return true;
}

void am__host_name(char *name, size_t room)
{
    snprintf(name, room, "host-%d", current->process->host->index);
}

void am__processor_name(char *name, size_t room)
{
    snprintf(name, room, "simulated");
}

uint64_t am__boot_id(void)
{
    return 1 + (uint64_t)current->process->host->index;
}

void am__cpus_read(struct am__cpus *cpus)
{
    *cpus = (struct am__cpus){.quota = cpus_per_host};
}

void am__process_cpus_read(struct am__cpus *cpus)
{
    am__cpus_read(cpus);
}

/* Every process may use all of its host's CPUs. */
void am__cpus_merge(struct am__cpus *cpus, const struct am__cpus *other)
{
    *cpus = *other;
}

int am__cpus_count(const struct am__cpus *cpus)
{
    return cpus->quota;
}

struct am__domain am__domain_of(const struct am__cpus *cpus)
{
    (void)cpus;
    return (struct am__domain){AM__NO_DOMAIN, AM__NO_DOMAIN};
}

size_t am__core_cache_bytes(void)
{
    return 1 << 20;
}

size_t am__last_cache_bytes(void)
{
    return 32 << 20;
}

struct am__domain am__location_of(const struct am__cpus *cpus)
{
    return am__domain_of(cpus);
}

size_t am__memory_bytes(void)
{
    return MEMORY_BYTES;
}

size_t am__memory_room(size_t held)
{
    return MEMORY_BYTES - held;
}

void __wrap_randombytes_buf(void *to, size_t bytes)
{
    fill_with_noise(to, bytes, random_bits(&sim_rng));
}
