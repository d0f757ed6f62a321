#include "support/traffic.h"

enum { SHORT = 2, LONG = 60000 };

void traffic_prepare(struct traffic *traffic, struct rank *self)
{
    static const struct pattern {
        am_kind kind;
        int count;
        bool shared, posted, ring;
    } patterns[TRAFFIC_PATTERNS] = {
        {AM_ALL_REDUCE, SHORT, .shared = false},
        {AM_ALL_REDUCE, LONG, .shared = false},
        {AM_ALL_REDUCE, LONG, .shared = true},
        {AM_ALL_REDUCE, LONG, .posted = true},
        {AM_REDUCE, LONG, .shared = true},
        {AM_REDUCE_SCATTER, LONG / 2, .shared = false},
        {AM_ALL_GATHER, LONG, .shared = true},
        {AM_ALL_TO_ALL, LONG, .shared = false},
        {AM_BROADCAST, LONG, .shared = false},
        {AM_ALL_REDUCE, SHORT, .ring = true},
        {AM_ALL_REDUCE, LONG, .ring = true},
        {AM_ALL_REDUCE, LONG, .ring = true, .shared = true},
    };
    const struct pattern *pattern = &patterns[self->round % TRAFFIC_PATTERNS];
    struct call_spec spec = plain_spec(pattern->kind, pattern->count);
    size_t room = (self->size + 2) * LONG * sizeof(float);
    if (pattern->shared)
        spec.arena = (struct arena){alloc_shared(self->comm, room), room};
    *traffic = (struct traffic){.ring = pattern->ring, .posted = pattern->posted};
    contiguous_prepare(&traffic->test, self->comm, &spec);
    harness_barrier(self);
}

static am_status pass_around_ring(const struct contiguous_case *test)
{
    am_comm *comm = test->comm;
    int rank = am_rank(comm), size = am_size(comm);
    am_request *requests[] = {
        post(comm, CALL(AM_SEND, .in = test->call.in, .peer = (rank + 1) % size)),
        post(comm, CALL(AM_RECV, .out = test->call.out, .peer = (rank + size - 1) % size)),
    };
    return am_wait_all(requests, COUNT(requests));
}

am_status traffic_run(struct traffic *traffic)
{
    struct contiguous_case *test = &traffic->test;
    am_status status = AM_OK;
    while (status == AM_OK)
        status = traffic->ring     ? pass_around_ring(test)
                 : traffic->posted ? am_wait(post(test->comm, &test->call))
                                   : contiguous_run(test);
    contiguous_verify_failed(test);
    return status;
}

double random_delay(const struct rank *self)
{
    struct rng rng = {self->size * 1000 + self->round};
    return 1e-3 + 1e-6 * random_below(&rng, 5000);
}
