/* Every tensor collective equals gathering all inputs and slicing them, whatever the shape, split
 * and type. Each rank picks its own strides, and whether to work in place. */
#include "support/device.h"
#include "support/paths.h"
#include "support/scene.h"

enum { TURNS = 48 };

#define PLAY(name, prepare)                    \
    static void name(struct draw *draw)        \
    {                                          \
        struct scene scene;                    \
        prepare(draw, &scene);                 \
        CHECK_OK(draw_run(draw, &scene.call)); \
        scene_verify(&scene);                  \
    }

PLAY(reduce_whole, scene_reduce)
PLAY(gather, scene_gather)
PLAY(scatter, scene_scatter)
PLAY(reduce_scatter, scene_reduce_scatter)
PLAY(all_to_all_across, scene_all_to_all_across)
PLAY(all_to_all_along, scene_all_to_all_along)
PLAY(broadcast, scene_broadcast)

/* Every rank sends a seeded distance around the ring, which may be to itself. */
static void send_and_receive(struct draw *draw)
{
    am_op op;
    struct shape shape = draw_shape(draw, AM_SEND, 0, &op);
    struct scene scene = {.call = *CALL(AM_RECV)};
    uint64_t seed = roll_bits(&draw->all);
    int hops = roll(&draw->all, draw->size), target = (draw->rank + hops) % draw->size;
    scene.call.peer = (draw->rank + draw->size - hops) % draw->size;
    scene_input(draw, &scene, array_input(shape, op, seed, draw->rank));
    scene_output(draw, &scene, array_input(shape, op, seed, scene.call.peer));
    struct mirror mirror;
    am_request *send =
        post(draw->comm,
             mirror_open(&mirror, draw->rank, CALL(AM_SEND, .in = scene.call.in, .peer = target)));
    scene.call.in = (am_tensor){0};
    CHECK_OK(draw_run(draw, &scene.call));
    CHECK_OK(am_wait(send));
    mirror_close(&mirror);
    scene_verify(&scene);
}

/* With default chunks the turns are too few to promise any path. */
static void check_property(struct rank *self, void (*property)(struct draw *), unsigned short_path,
                           unsigned long_path)
{
    unsigned paths = sweep(self, TURNS, property);
    if (self->size > 1 && self->options.chunk_bytes)
        check_paths(paths, short_path | (sweep_lends(self) ? ZERO_COPY(long_path) : long_path));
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
