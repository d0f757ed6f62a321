/* Prints the memory that a communicator makes its job hold after small calls. Start it with
 * `allmesh run`, or give it a number of ranks to run as threads. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/check.h"
#include "support/footprint.h"

static struct footprint start;
static bool uses_threads;

static void *measure(void *comm)
{
    enum { MIB = 1 << 20 };
    bool is_first = am_rank(comm) == 0;
    struct footprint grown =
        footprint_after_small_calls(comm, is_first || !uses_threads ? &start : NULL);
    if (is_first)
        printf("%d ranks: %.1f MiB = %.1f shared + %.1f private + %.1f of page tables\n",
               am_size(comm), footprint_total(grown) / MIB, grown.shared / MIB, grown.private / MIB,
               grown.page_tables / MIB);
    am_comm_destroy(comm);
    return NULL;
}

int main(int argc, char **argv)
{
    static am_comm *comms[AM_MAX_RANKS];
    static pthread_t threads[AM_MAX_RANKS];
    uses_threads = argc > 1;
    start = footprint_at_start();
    if (!uses_threads) {
        CHECK_OK(am_comm_init(NULL, comms));
        measure(comms[0]);
        return 0;
    }
    int size = (int)strtol(argv[1], NULL, 10);
    CHECK_OK(am_comm_init_threads(size, NULL, comms));
    for (int rank = 0; rank < size; rank++)
        CHECK(pthread_create(&threads[rank], NULL, measure, comms[rank]) == 0);
    for (int rank = 0; rank < size; rank++)
        pthread_join(threads[rank], NULL);
    return 0;
}
