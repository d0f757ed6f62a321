/* The fuzzer's targets on seeded input, which needs no libFuzzer. */
#include "fault/control_message.h"
#include "fuzz/targets.h"
#include "support/job.h"
#include "support/rng.h"

enum { MOST_BYTES = 4000, TURNS = SLOW_BUILD ? 500 : 2000 };

/* Every reaction before `unseen` must come up, or the input has not got far. */
static void shake(fuzz_target *target, size_t (*make)(uint8_t *, struct rng *), int unseen)
{
    int seen[REACTIONS] = {0};
    for (uint64_t seed = 0; seed < TURNS; seed++) {
        uint8_t input[MOST_BYTES];
        fill_with_noise(input, sizeof input, ~seed);
        seen[target(input, make(input, &(struct rng){seed}))]++;
    }
    for (int reaction = 0; reaction < unseen; reaction++)
        CHECK(seen[reaction] > TURNS / 100);
}

static size_t make_edits(uint8_t *input, struct rng *rng)
{
    size_t bytes = 4;
    for (int edits = random_below(rng, 4); edits--; bytes += 3)
        input[bytes + 1] = (uint8_t)random_below(rng, one_in(rng, 2) ? 1 : 8);
    return bytes;
}

static size_t make_noise(uint8_t *input, struct rng *rng)
{
    input[0] = (uint8_t)random_below(rng, 256);
    return (size_t)random_below(rng, 400);
}

/* Mostly small numbers behind plausible headings, as noise is no kind of message. */
static size_t make_control_messages(uint8_t *input, struct rng *rng)
{
    for (size_t at = 0; at < MOST_BYTES; at += sizeof(int32_t))
        if (!one_in(rng, 10))
            memcpy(input + at, &(int32_t){random_below(rng, 5) - 1}, sizeof(int32_t));
    for (size_t at = 0; at + sizeof(uint32_t) < MOST_BYTES && !one_in(rng, 8);) {
        uint16_t heading[] = {(uint16_t)(1 + random_below(rng, AM__ABSORB)),
                              (uint16_t)(16 + 8 * random_below(rng, 150))};
        memcpy(input + at, heading, sizeof heading);
        at += heading[1];
    }
    return (size_t)random_below(rng, MOST_BYTES);
}

/* Mostly small values, which are plausible as types, counts and lengths. */
static size_t make_checkpoint_edits(uint8_t *input, struct rng *rng)
{
    size_t bytes = 1;
    for (int edits = 1 + random_below(rng, 3); edits--; bytes += 3)
        input[bytes + 2] = (uint8_t)random_below(rng, one_in(rng, 4) ? 256 : 13);
    return bytes;
}

static void frames(void **state)
{
    (void)state;
    shake(fuzz_frames, make_edits, REACTIONS);
}

static void handshakes(void **state)
{
    (void)state;
    shake(fuzz_hello, make_noise, REACTIONS);
    shake(fuzz_verdict, make_noise, STILL_WAITING);
}

static void control_messages(void **state)
{
    (void)state;
    shake(fuzz_control_messages, make_control_messages, REACTIONS);
}

static void checkpoints(void **state)
{
    (void)state;
    if (am_checkpoint_open("", &(am_checkpoint *){NULL}) == AM_ERR_UNSUPPORTED)
        skip_because("this build reads no checkpoints");
    shake(fuzz_checkpoint, make_checkpoint_edits, STILL_WAITING);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames),
        cmocka_unit_test(handshakes),
        cmocka_unit_test(control_messages),
        cmocka_unit_test(checkpoints),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
