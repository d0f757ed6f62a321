/* Seeded programs on two bound communicators and two streams, on real GPUs or on the test doubles.
 * They mix blocking, posted and captured collectives, replays and messages, while ranks lag by
 * turns. Each step has buffers of its own, and all are checked at the end. */
#include "cuda/tensors.h"

enum { STEPS = 24, MOST_CAPTURED = 3 };
enum action { RUN, POST, CAPTURE, REPLAY, MESSAGE, POSTED_MESSAGE, WAIT, ACTIONS };

struct step {
    enum action action;
    am_comm *comm;
    cudaStream_t stream;
    struct contiguous_case test;
    struct device_copy copy;
    int sender, receiver;
    am_tensor message;
    am_request *request;
    cudaGraphExec_t graph;
};

static void prepare(struct step *step, const struct rank *self, struct rng *rng)
{
    struct call_spec spec = random_spec(rng, random_kind(rng), self->size, 400000);
    spec.in_place &= step->action != CAPTURE; /* so that all replays give the same */
    if (step->action <= CAPTURE) {
        contiguous_prepare(&step->test, step->comm, &spec);
        device_copy_open(&step->copy, self->index, &step->test.call);
        step->copy.call.stream = step->stream;
    }
    step->sender = random_below(rng, self->size);
    step->receiver = (step->sender + 1) % self->size;
    step->message = filled(test_device->of_rank(self->index), 1 + (size_t)random_below(rng, 50000),
                           (float)self->index);
}

static void wait_for(struct step *step)
{
    if (step->request)
        CHECK_OK(am_wait(step->request));
    step->request = NULL;
}

static void pass_message(struct step *step, int rank, int tag, cudaStream_t own_stream)
{
    bool sends = rank == step->sender;
    am_call call = *CALL(sends ? AM_SEND : AM_RECV, .in = step->message, .out = step->message,
                         .peer = sends ? step->receiver : step->sender, .tag = tag,
                         .stream = step->action == MESSAGE ? step->stream : own_stream);
    if (step->action == MESSAGE)
        CHECK_OK(am_run(step->comm, &call));
    else
        step->request = post(step->comm, &call);
}

/* Takes the captures that follow into the same graph, and gives their number. */
static int capture(struct step *steps, int first, struct rng *rng)
{
    int end = first;
    cudaStream_t stream = steps[first].stream;
    for (int i = 0; i < first; i++)
        wait_for(&steps[i]);
    begin_capture(stream);
    for (; end < STEPS && end < first + MOST_CAPTURED && steps[end].action == CAPTURE; end++) {
        steps[end].copy.call.stream = stream;
        if (random_below(rng, 2))
            CHECK_OK(am_run(steps[end].comm, &steps[end].copy.call));
        else
            steps[end].request = post(steps[end].comm, &steps[end].copy.call);
    }
    for (int i = first; i < end; i++)
        wait_for(&steps[i]);
    steps[first].graph = end_capture(stream);
    CHECK_CUDA(cudaGraphLaunch(steps[first].graph, stream));
    return end - first;
}

static void run_steps(struct step *steps, const struct rank *self, struct rng *rng)
{
    cudaStream_t message_stream = create_stream();
    cudaGraphExec_t graphs[STEPS];
    for (int i = 0, captures = 0; i < STEPS; i++) {
        struct step *step = &steps[i];
        int earlier = random_below(rng, i + 1);
        describe("seed %d, step %d, action %d", self->round, i, step->action);
        if (random_below(rng, 2 * self->size) == self->index)
            pause_for(1e-3);
        if (step->action == RUN) {
            CHECK_OK(am_run(step->comm, &step->copy.call));
        } else if (step->action == POST) {
            step->request = post(step->comm, &step->copy.call);
        } else if (step->action == CAPTURE) {
            i += capture(steps, i, rng) - 1;
            graphs[captures++] = step->graph;
        } else if (step->action == WAIT) {
            wait_for(&steps[earlier]);
        } else if (step->action == REPLAY) {
            if (captures)
                CHECK_CUDA(cudaGraphLaunch(graphs[earlier % captures], step->stream));
        } else if (self->index == step->sender || self->index == step->receiver) {
            pass_message(step, self->index, i, message_stream);
        }
    }
    for (int i = 0; i < STEPS; i++)
        wait_for(&steps[i]);
    CHECK_CUDA(cudaStreamDestroy(message_stream));
}

static void verify(struct step *step, int rank)
{
    if (step->graph)
        CHECK_CUDA(cudaGraphExecDestroy(step->graph));
    if (step->action <= CAPTURE) {
        device_copy_close(&step->copy);
        contiguous_verify(&step->test);
    }
    bool receives =
        (step->action == MESSAGE || step->action == POSTED_MESSAGE) && rank == step->receiver;
    check_and_free(step->message, (float)(receives ? step->sender : rank));
}

static void random_programs_have_the_oracles_bits(struct rank *self)
{
    struct rng rng = {(uint64_t)self->round * 100 + (uint64_t)self->size};
    am_comm *comms[] = {self->comm, split(self->comm, 0, 0)};
    CHECK_OK(am_comm_bind(comms[1], bind_gpu(self)));
    bool can_capture = strcmp(am_comm_backend(self->comm), "nccl") == 0;
    cudaStream_t streams[] = {create_stream(), create_stream()};
    struct step *steps = allocate(STEPS * sizeof *steps);
    for (struct step *step = steps; step < steps + STEPS; step++) {
        step->action = random_below(&rng, ACTIONS);
        step->action = step->action == CAPTURE && !can_capture ? POST : step->action;
        step->comm = comms[random_below(&rng, 2)];
        step->stream = streams[random_below(&rng, 2)];
        prepare(step, self, &rng);
    }
    harness_barrier(self); /* allocating and freeing would spoil another thread's capture */
    run_steps(steps, self, &rng);
    harness_barrier(self);
    for (int i = 0; i < 2; i++) {
        CHECK_CUDA(cudaStreamSynchronize(streams[i]));
        CHECK_CUDA(cudaStreamDestroy(streams[i]));
    }
    for (int i = 0; i < STEPS; i++) {
        describe("seed %d, result of step %d, action %d", self->round, i, steps[i].action);
        verify(&steps[i], self->index);
    }
    free(steps);
    for (int i = 0; i < 2; i++)
        CHECK_OK(am_comm_check(comms[i]));
    am_comm_destroy(comms[1]);
}

/* The argument is the number of seeds. The test doubles have addresses for about 100. */
int main(int argc, char **argv)
{
    int seeds = argc > 1 ? (int)strtol(argv[1], NULL, 10) : 4;
    const struct CMUnitTest tests[] = {
        ON_PROCESSES(random_programs_have_the_oracles_bits, .sizes = {2, 3}, .rounds = seeds,
                     .options.timeout = 20),
        ON_THREADS(random_programs_have_the_oracles_bits, .sizes = {3}, .rounds = seeds,
                   .options = {.chunk_bytes = 16384, .timeout = 20}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
