/* Processes claim, share and release ranges side by side, and are killed at any point. */
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/check.h"
#include "support/clock.h"
#include "support/usage.h"
#include "transport/arena.h"

enum { WORKERS = 4, KILLS = SANITIZED ? 40 : 200, HELD = 5, MOST_PAGES = 6 };

/* The last range that each worker has marked, for the others to hold too. */
static _Atomic uint64_t *offered;

static uint64_t *word_of(const struct am__mapping *mapping, size_t page)
{
    return (uint64_t *)(mapping->base + page * am__page_bytes());
}

static void check_pages(const struct am__mapping *mapping, uint64_t mark)
{
    for (size_t page = 0; page < mapping->bytes / am__page_bytes(); page++)
        if (*word_of(mapping, page) != mark)
            _exit(1);
}

static struct am__mapping *claim_and_mark(struct am__arena *arena, size_t pages)
{
    struct am__mapping *mapping;
    if (am__arena_claim(arena, pages * am__page_bytes(), 0, &mapping) != AM_OK ||
        am__arena_back(arena, mapping, 0, mapping->bytes) != AM_OK)
        _exit(2);
    check_pages(mapping, 0);
    for (size_t page = 0; page < pages; page++)
        *word_of(mapping, page) = mapping->range;
    return mapping;
}

/* A range that overlaps another, or is cleared while held, loses its marks. */
static _Noreturn void work(int file, int worker, unsigned seed)
{
    struct am__arena *arena;
    struct am__mapping *held[HELD] = {0};
    if (am__arena_adopt(file, &arena) != AM_OK)
        _exit(3);
    for (;;) {
        struct am__mapping **mapping = &held[(size_t)rand_r(&seed) % HELD];
        uint64_t other = atomic_load(&offered[(size_t)rand_r(&seed) % WORKERS]);
        if (*mapping)
            check_pages(*mapping, (*mapping)->range);
        am__arena_unmap(arena, *mapping);
        if (other && (size_t)rand_r(&seed) % 2 && am__arena_map(arena, other, 0, mapping) == AM_OK)
            continue;
        *mapping = claim_and_mark(arena, 1 + (size_t)rand_r(&seed) % MOST_PAGES);
        atomic_store(&offered[worker], (*mapping)->range);
    }
}

static pid_t start_worker(struct am__arena *arena, int worker, unsigned seed)
{
    int file = dup(am__arena_descriptor(arena));
    pid_t pid = fork();
    if (pid == 0)
        work(file, worker, seed);
    close(file);
    return pid;
}

static bool kill_worker(pid_t pid)
{
    int status;
    kill(pid, SIGKILL);
    return waitpid(pid, &status, 0) == pid && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
}

static void ranges_stay_apart_and_none_is_lost(void **state)
{
    (void)state;
    struct am__arena *arena;
    pid_t pids[WORKERS];
    unsigned seed = 1;
    bool sound = true;
    offered = mmap(NULL, WORKERS * sizeof *offered, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK_OK(am__arena_create(1 + WORKERS + KILLS, &arena));
    struct am__mapping *first = claim_and_mark(arena, 1);
    uint64_t start = first->offset;
    am__arena_unmap(arena, first);
    for (int turn = 0; turn < WORKERS + KILLS; turn++) {
        sound &= turn < WORKERS || kill_worker(pids[turn % WORKERS]);
        pids[turn % WORKERS] = start_worker(arena, turn % WORKERS, (unsigned)turn);
        pause_for(1e-5 * (rand_r(&seed) % 600));
    }
    for (int worker = 0; worker < WORKERS; worker++)
        sound &= kill_worker(pids[worker]);
    CHECK(sound);
    CHECK(atomic_load(&offered[0]) != 0);

    struct am__mapping *whole;
    CHECK_OK(am__arena_claim(arena, 1 << 30, 0, &whole));
    CHECK_EQUAL(whole->offset, start);
    CHECK_BELOW(shared_file_bytes(), 8 * am__page_bytes());
    am__arena_unmap(arena, whole);
    am__arena_drop(arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(ranges_stay_apart_and_none_is_lost)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
