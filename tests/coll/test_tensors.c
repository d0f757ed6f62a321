/* Every tensor collective equals gathering all inputs and slicing them, whatever the shape, split
 * and type. Each rank picks its own strides, and whether to work in place. */
#include "support/device.h"
#include "support/general_case.h"
#include "support/paths.h"

enum { TURNS = 48 };

#define PLAY(name, prepare)                     \
    static void name(struct generator *gen)     \
    {                                           \
        struct general_case test;               \
        prepare(gen, &test);                    \
        CHECK_OK(run_or_post(gen, &test.call)); \
        general_case_verify(&test);             \
    }

PLAY(reduce_whole, generate_reduce)
PLAY(gather, generate_gather)
PLAY(scatter, generate_scatter)
PLAY(reduce_scatter, generate_reduce_scatter)
PLAY(all_to_all_across, generate_all_to_all_across)
PLAY(all_to_all_along, generate_all_to_all_along)
PLAY(broadcast, generate_broadcast)

/* Every rank sends a seeded distance around the ring, which may be to itself. */
static void send_and_receive(struct generator *gen)
{
    am_op op;
    struct shape shape = generate_shape(gen, AM_SEND, 0, &op);
    struct general_case test = {.call = *CALL(AM_RECV)};
    uint64_t seed = random_bits(&gen->all);
    int hops = random_below(&gen->all, gen->size), target = (gen->rank + hops) % gen->size;
    test.call.peer = (gen->rank + gen->size - hops) % gen->size;
    general_case_input(gen, &test, array_input(shape, op, seed, gen->rank));
    general_case_output(gen, &test, array_input(shape, op, seed, test.call.peer));
    struct device_copy device_copy;
    am_request *send =
        post(gen->comm, device_copy_open(&device_copy, gen->rank,
                                         CALL(AM_SEND, .in = test.call.in, .peer = target)));
    test.call.in = (am_tensor){0};
    CHECK_OK(run_or_post(gen, &test.call));
    CHECK_OK(am_wait(send));
    device_copy_close(&device_copy);
    general_case_verify(&test);
}

/* With default chunks the turns are too few to promise any path. */
static void check_property(struct rank *self, void (*property)(struct generator *),
                           unsigned short_path, unsigned long_path)
{
    unsigned paths = sweep(self, TURNS, property);
    if (self->size > 1 && self->options.chunk_bytes)
        check_paths(paths,
                    short_path | (sweep_uses_zero_copy(self) ? ZERO_COPY(long_path) : long_path));
}

#define PROPERTY(name, short_path, long_path)              \
    static void name##_equals_oracle(struct rank *self)    \
    {                                                      \
        check_property(self, name, short_path, long_path); \
    }

PROPERTY(reduce_whole, ONE_SHOT, TWO_SHOT)
PROPERTY(gather, ONE_SHOT, DIRECT)
PROPERTY(scatter, ONE_SHOT, DIRECT)
PROPERTY(reduce_scatter, ONE_SHOT, DIRECT)
PROPERTY(all_to_all_across, ONE_SHOT, DIRECT)
PROPERTY(all_to_all_along, ONE_SHOT, DIRECT)
PROPERTY(broadcast, ONE_SHOT, DIRECT)
PROPERTY(send_and_receive, EAGER, RENDEZVOUS)

int main(void)
{
    const struct CMUnitTest tests[] = {
        SWEEPS(reduce_whole_equals_oracle),      SWEEPS(gather_equals_oracle),
        SWEEPS(scatter_equals_oracle),           SWEEPS(reduce_scatter_equals_oracle),
        SWEEPS(all_to_all_across_equals_oracle), SWEEPS(all_to_all_along_equals_oracle),
        SWEEPS(broadcast_equals_oracle),         SWEEPS(send_and_receive_equals_oracle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
