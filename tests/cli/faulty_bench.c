/* The measuring loop over one rank whose f32 all-reduce or posted messages go wrong after the
 * first call. It makes up the partner that sends the messages.
 * Usage: faulty_bench flip|stale [the options of allmesh bench] */
#include <string.h>

#include "measure/measure.h"

static void run_call(void *fault, const struct call *call)
{
    static int f32_calls;
    size_t bytes = call->count * am_dtype_size(call->dtype);
    bool faulty = call->dtype == AM_F32 && f32_calls++ > 0;
    if (bytes == 0 || (faulty && strcmp(fault, "stale") == 0))
        return;
    memcpy(call->out, call->in, bytes);
    if (faulty)
        ((unsigned char *)call->out)[bytes - 1] ^= 1;
}

static void send_and_receive(void *fault, const struct call *call)
{
    static size_t phase;
    struct pattern partner;
    struct call all = *call;
    all.count *= (size_t)call->posted;
    phase = (phase + CACHE_LINE) % PERIOD;
    pattern_of_rank(&partner, &(struct recipe){.dtype = call->dtype, .ranks = 2}, call->peer);
    pattern_write(&partner, phase, all.in, all.count * am_dtype_size(call->dtype));
    run_call(fault, &all);
}

int main(int argc, char **argv)
{
    struct bench_options options = parse_bench_options(argc - 1, argv + 1);
    struct backend backend = {.name = "faulty",
                              .context = argv[1],
                              .ranks = options.collective->posted ? 2 : 1,
                              .run = run_call,
                              .send_and_receive = send_and_receive,
                              .allocate = allocate_private,
                              .release = release_private};
    measure(&options, &backend);
    return 0;
}
