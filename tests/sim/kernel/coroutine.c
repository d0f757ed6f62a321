/* A stack is entered once by setcontext, and from then on by _longjmp, which makes no system call.
 * The fortified _longjmp refuses to change stacks. */
#undef _FORTIFY_SOURCE
#include "sim/kernel/coroutine.h"

#include <errno.h>
#include <link.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "sim/kernel/cpu_time.h"
#include "support/check.h"

enum { STACK_BYTES = 256 << 10, MOST_STACKS = 16 * AM_MAX_RANKS };

extern char library_statics[], library_statics_end[]; /* see statics.ld */

/* A range of variables that holds one copy at a time. */
static struct swapped {
    char *start;
    size_t bytes;
    char *initial, *loaded;
} statics, thread_locals;

static jmp_buf main_context;
static char *stacks, *spare_stacks[MOST_STACKS];
static int stack_count, spare_count;

static char *copy_of(const char *start, size_t bytes)
{
    return __real_memcpy(allocate(bytes), start, bytes);
}

/* The first object is the executable. */
static int find_thread_locals(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_TLS)
            thread_locals =
                (struct swapped){object->dlpi_tls_data, .bytes = object->dlpi_phdr[i].p_memsz};
    return 1;
}

static void start_up(void)
{
    dl_iterate_phdr(find_thread_locals, NULL);
    statics =
        (struct swapped){library_statics, .bytes = (size_t)(library_statics_end - library_statics)};
    CHECK(thread_locals.start && statics.bytes);
    thread_locals.initial = copy_of(thread_locals.start, thread_locals.bytes);
    statics.initial = copy_of(statics.start, statics.bytes);
    stacks = mmap(NULL, (size_t)MOST_STACKS * STACK_BYTES, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    CHECK(stacks != MAP_FAILED);
}

char *new_statics(void)
{
    if (!stacks)
        start_up();
    return copy_of(statics.initial, statics.bytes);
}

static void load(struct swapped *range, char *copy)
{
    if (range->loaded == copy)
        return;
    if (range->loaded)
        __real_memcpy(range->loaded, range->start, range->bytes);
    __real_memcpy(range->start, copy, range->bytes);
    range->loaded = copy;
}

static void enter(struct coroutine *coroutine)
{
    ucontext_t context;
    CHECK(getcontext(&context) == 0 && stack_count < MOST_STACKS);
    coroutine->stack =
        spare_count ? spare_stacks[--spare_count] : stacks + (size_t)stack_count++ * STACK_BYTES;
    context.uc_stack = (stack_t){.ss_sp = coroutine->stack, .ss_size = STACK_BYTES};
    context.uc_link = NULL;
    makecontext(&context, coroutine->run, 0);
    setcontext(&context);
}

void coroutine_resume(struct coroutine *coroutine)
{
    if (!coroutine->thread_locals)
        coroutine->thread_locals = copy_of(thread_locals.initial, thread_locals.bytes);
    load(&statics, coroutine->statics);
    load(&thread_locals, coroutine->thread_locals);
    if (_setjmp(main_context))
        return;
    if (!coroutine->stack)
        enter(coroutine);
    _longjmp(coroutine->context, 1);
}

void coroutine_suspend(struct coroutine *coroutine)
{
    coroutine->error = errno;
    if (!_setjmp(coroutine->context))
        _longjmp(main_context, 1);
    errno = coroutine->error;
}

void coroutine_release(struct coroutine *coroutine)
{
    if (coroutine->stack)
        spare_stacks[spare_count++] = coroutine->stack;
}
