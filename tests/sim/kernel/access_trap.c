#include "sim/kernel/access_trap.h"

#ifdef __x86_64__
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { PAGE_BYTES = 4096, MOST_OPEN_PAGES = 4 /* for one instruction */ };
enum { TRAP_FLAG = 0x100, WRITE_FAULT = 2 };

static const struct host *watched;
static void (*report_access)(const void *address, bool writes);
static struct sigaction former;
static char *open_pages[MOST_OPEN_PAGES];
static int open_count;

static void protect(void *start, size_t bytes, bool is_open)
{
    CHECK(mprotect(start, bytes, is_open ? PROT_READ | PROT_WRITE : PROT_NONE) == 0);
}

static void on_fault(int signal, siginfo_t *fault, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    size_t offset = (uintptr_t)fault->si_addr - (uintptr_t)watched->shared;
    if (offset >= watched->shared_bytes || open_count == MOST_OPEN_PAGES) {
        sigaction(signal, &former, NULL); /* which gets the fault when it recurs */
        return;
    }
    report_access(fault->si_addr, registers[REG_ERR] & WRITE_FAULT);
    open_pages[open_count] = watched->shared + offset / PAGE_BYTES * PAGE_BYTES;
    protect(open_pages[open_count++], PAGE_BYTES, true);
    registers[REG_EFL] |= TRAP_FLAG;
}

static void after_step(int signal, siginfo_t *trap, void *context)
{
    (void)signal, (void)trap;
    while (open_count)
        protect(open_pages[--open_count], PAGE_BYTES, false);
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
}

void trap_accesses(const struct host *host, void (*report)(const void *address, bool writes))
{
    watched = host;
    report_access = report;
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
    CHECK(sigaction(SIGSEGV, &action, &former) == 0);
    action.sa_sigaction = after_step;
    CHECK(sigaction(SIGTRAP, &action, NULL) == 0);
    protect(host->shared, host->shared_bytes, false);
}

void stop_trapping(void)
{
    protect(watched->shared, watched->shared_bytes, true);
    CHECK(sigaction(SIGSEGV, &former, NULL) == 0);
}
#else
void trap_accesses(const struct host *host, void (*report)(const void *address, bool writes))
{
    (void)host, (void)report;
    check_failed(HERE, "only on x86-64 can a process step through its own code");
}

void stop_trapping(void)
{
}
#endif
