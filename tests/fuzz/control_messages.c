#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "comm/comm.h"
#include "fault/deadline.h"
#include "fault/gossip.h"
#include "fuzz/stream_double.h"
#include "fuzz/targets.h"
#include "net/control_connection.h"

enum { RANKS = 4, MOST_BYTES = 1 << 14 };

/* All that reads what control messages have written. */
static void draw_conclusions(am_comm *comm)
{
    int ranks[RANKS];
    CHECK(am_comm_failed_ranks(comm, ranks, RANKS) <= RANKS);
    CHECK((am_comm_check(comm) != AM_OK) == am__has_failed(&comm->link, AM__ANY_CALL));
    CHECK(am__early_leaver(&comm->link, 1) < RANKS);
    am__blame(&comm->link, (bool[RANKS]){[2] = true}, 1, INT64_MIN);
    CHECK_SAYS(NULL, "for rank 2");
}

enum reaction fuzz_control_messages(const uint8_t *input, size_t bytes)
{
    int ends[2], error = 0;
    bytes = am__min(bytes, MOST_BYTES);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    CHECK_EQUAL(write(ends[1], input, bytes), bytes);
    struct am__control_connection control = {.sockets = {ends[0]}, .count = 1};

    struct stream_double *job = double_open((struct scenario){.size = RANKS, .ranks_per_host = 2});
    am_comm *comm = double_comm(job, 0);

    for (struct am__control_message message;
         !(error = am__control_receive(&control, 0, &message));) {
        am__lock_gossip(&comm->link);
        am__receive_message(&comm->link, &message, 2);
        am__unlock_gossip(&comm->link);
    }
    bool was_news = comm->link.remote->gossip->has_news;
    CHECK(error == EAGAIN || error == EPROTO);
    draw_conclusions(comm);
    double_close(job);
    free(control.partial[0].bytes);
    close(ends[0]);
    close(ends[1]);
    return was_news ? ACCEPTED : error == EPROTO ? REFUSED : STILL_WAITING;
}
