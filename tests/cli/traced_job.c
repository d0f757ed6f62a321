/* Jobs for the report's tests: traced_job FORM RANK LAYER [NAME]. RANK sleeps in LAYER.
 *
 *     marked     six layers; the even ones end in an all-reduce, and the last in an all-to-all
 *     unmarked   the same calls
 *     exact      as unmarked, after an exact sum
 *     threads    as marked, on three threads
 *     pipeline   each rank has two layers, and passes its output on
 *     probing    the same, by probes and batches, with a receive that is cancelled
 *     killed     as marked, but RANK is killed there; with "stopped", stopped
 *     busy       as killed, while rank 0 computes until the launcher ends it
 *     uneven     as marked, after a layer that only rank 0 has
 *     forking    two thread ranks; one ends, a child exits, and the other never ends
 *     steps      ten steps of the marked layers, after rank 0 has started late; RANK sleeps in each
 *     calls      the same without marks
 *     long       more calls than a trace keeps */
#include <allmesh.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "console.h"

enum { LAYERS = 6, STEPS = 10, ROWS = 5, MOST_RANKS = 8, DELAY_US = 300000, LONG_CALLS = 66000 };

static const char *form, *name = "block";
static int victim, victim_layer;

static void check(am_status status, const am_comm *comm)
{
    if (status != AM_OK)
        die(EXIT_FAILURE, "%s", am_error(comm));
}

static bool has_steps(void)
{
    return is_word(form, "steps") || is_word(form, "calls");
}

static bool has_marks(void)
{
    return !is_word(form, "unmarked") && !is_word(form, "calls") && !is_word(form, "exact");
}

static void begin(am_comm *comm, int layer)
{
    if (has_marks())
        check(am_layer_begin(comm, name, layer, 100 + 200 * (uint64_t)(am_rank(comm) == 1)), comm);
    if (is_word(form, "busy") && am_rank(comm) == 0 && layer == victim_layer)
        pause();
    if (am_rank(comm) != victim || layer != victim_layer)
        return;
    if (is_word(form, "killed") || is_word(form, "busy") || is_word(form, "stopped"))
        raise(is_word(form, "stopped") ? SIGSTOP : SIGKILL);
    usleep(has_steps() ? DELAY_US / STEPS : DELAY_US);
}

static void end(am_comm *comm, int layer)
{
    if (has_marks())
        check(am_layer_end(comm, 50 * (uint64_t)layer), comm);
}

static void run_layers(am_comm *comm)
{
    float in[MOST_RANKS * ROWS] = {0}, out[MOST_RANKS * ROWS];
    am_call sum = {sizeof sum,
                   AM_ALL_REDUCE,
                   AM_SUM,
                   am_vector(in, ROWS, AM_F32),
                   am_vector(out, ROWS, AM_F32),
                   .label = name};
    for (int layer = 0; layer < LAYERS; layer++) {
        begin(comm, layer);
        if (layer % 2 == 0)
            check(am_run(comm, &sum), comm);
        if (layer == LAYERS - 1)
            check(am_all_to_all(comm, in, out, ROWS, AM_F32), comm);
        end(comm, layer);
    }
}

static void receive_by_probe(am_comm *comm, am_tensor rows)
{
    am_call calls[] = {{sizeof *calls, AM_SEND, .in = rows, .peer = AM_NULL_PEER},
                       {sizeof *calls, AM_RECV, .out = rows, .peer = AM_ANY_SOURCE, .tag = 1}};
    am_request *request;
    check(am_post(comm, &calls[1], &request), comm);
    check(am_probe(comm, AM_ANY_SOURCE, AM_ANY_TAG, NULL, &calls[1].message), comm);
    check(am_run_batch(comm, calls, 2), comm);
    check(am_cancel(request), comm);
    am_request_release(request);
}

static void run_stage(am_comm *comm)
{
    float rows[ROWS] = {0};
    int stage = am_rank(comm);
    if (stage > 0 && is_word(form, "probing"))
        receive_by_probe(comm, am_vector(rows, ROWS, AM_F32));
    else if (stage > 0)
        check(am_recv(comm, rows, ROWS, AM_F32, stage - 1, 0), comm);
    for (int layer = 2 * stage; layer < 2 * stage + 2; layer++) {
        begin(comm, layer);
        end(comm, layer);
    }
    if (stage + 1 < am_size(comm))
        check(am_send(comm, rows, ROWS, AM_F32, stage + 1, 0), comm);
    check(am_barrier(comm), comm);
}

static am_status run_thread(const am_place *place, void *context)
{
    (void)context;
    run_layers(place->tp);
    return AM_OK;
}

static void run_threads(void)
{
    am_group *group;
    am_mesh mesh = {sizeof mesh, .tp = 3};
    am_group_config config = {sizeof config, &mesh, .workers = true};
    check(am_group_create(&config, &group), NULL);
    check(am_group_run(group, run_thread, NULL), NULL);
    am_group_destroy(group);
}

static void end_untidily(void)
{
    static am_comm *comms[2];
    check(am_comm_init_threads(2, NULL, comms), NULL);
    am_comm_destroy(comms[0]);
    if (fork() == 0)
        exit(EXIT_SUCCESS);
    wait(NULL);
}

int main(int argc, char **argv)
{
    if (argc < 4)
        die(EXIT_USAGE, "usage: traced_job FORM RANK LAYER [NAME]");
    form = argv[1];
    victim = parse_integer("RANK", argv[2], -1, MOST_RANKS);
    victim_layer = parse_integer("LAYER", argv[3], 0, 2 * MOST_RANKS);
    name = argc > 4 ? argv[4] : name;
    if (is_word(form, "threads") || is_word(form, "forking")) {
        (is_word(form, "threads") ? run_threads : end_untidily)();
        return EXIT_SUCCESS;
    }
    am_comm *comm;
    check(am_comm_init(NULL, &comm), NULL);
    for (int call = 0; is_word(form, "long") && call < LONG_CALLS; call++)
        check(am_barrier(comm), comm);
    if (is_word(form, "uneven") && am_rank(comm) == 0) {
        check(am_layer_begin(comm, "load", 0, 0), comm);
        end(comm, 0);
    }
    if (is_word(form, "exact"))
        check(am_exact_sum(comm, &(double){1}, &(double){0}, 1, AM_F64), comm);
    if (has_steps() && am_rank(comm) == 0)
        usleep(3 * DELAY_US);
    for (int step = 1; has_steps() && step < STEPS; step++)
        run_layers(comm);
    (is_word(form, "pipeline") || is_word(form, "probing") ? run_stage : run_layers)(comm);
    am_comm_destroy(comm);
    return EXIT_SUCCESS;
}
