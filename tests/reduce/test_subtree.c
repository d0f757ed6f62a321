/* Reducing in tiles, and a tree that teams cut into subtrees, against the oracle, bit for bit. */
#include <stdlib.h>
#include <string.h>

#include "reduce/cases.h"
#include "reduce/subtree.h"
#include "support/check.h"
#include "support/rng.h"

enum { MOST_PARTS = 1024, DISTINCT_INPUTS = 37, GUARD = 0xA5 };

static struct rng rng;

struct tree {
    struct am__reduction reduction;
    size_t count, bytes;
    const void **inputs;
    char *pool, *wanted;
};

/* Unaligned, with a guard byte on each side. */
static char *guarded(size_t bytes)
{
    return (char *)memset(allocate(bytes + 2), GUARD, bytes + 2) + 1;
}

static void check_and_free(char *buffer, size_t bytes)
{
    CHECK(buffer[-1] == (char)GUARD && buffer[bytes] == (char)GUARD);
    free(buffer - 1);
}

/* Many ranks share their inputs, in a seeded order. */
static struct tree make_tree(const struct am__reduction *reduction, size_t bytes)
{
    size_t count = bytes / am_dtype_size(reduction->dtype);
    struct tree tree = {*reduction, count, count * am_dtype_size(reduction->dtype),
                        .inputs = allocate((size_t)reduction->parts * sizeof(void *))};
    tree.pool = allocate(DISTINCT_INPUTS * (tree.bytes + 1));
    tree.wanted = allocate(tree.bytes);
    for (int i = 0; i < DISTINCT_INPUTS && i < reduction->parts; i++)
        oracle_fill(tree.pool + i * (tree.bytes + 1), count, reduction->dtype, random_bits(&rng));
    for (int part = 0; part < reduction->parts; part++) {
        int index = part < DISTINCT_INPUTS ? part : random_below(&rng, DISTINCT_INPUTS);
        tree.inputs[part] = tree.pool + index * (tree.bytes + 1);
    }
    oracle_reduce(tree.inputs, factors, reduction->parts, tree.wanted, count, reduction->dtype,
                  reduction->op);
    return tree;
}

static void free_tree(struct tree *tree)
{
    free(tree->inputs);
    free(tree->pool);
    free(tree->wanted);
}

static void check_result(const struct tree *tree, char *out)
{
    if (memcmp(out, tree->wanted, tree->bytes) != 0)
        fail_msg("%s: %s %s of %d parts of %zu bytes", am_kernels(),
                 am_dtype_name(tree->reduction.dtype), am_op_name(tree->reduction.op),
                 tree->reduction.parts, tree->bytes);
    check_and_free(out, tree->bytes);
}

/* Where that is allowed, half of the time `out` takes the place of one term's values. */
static void perhaps_in_place(struct am__term *terms, int count, bool allowed, char *out,
                             size_t bytes)
{
    struct am__term *term = &terms[random_below(&rng, count)];
    if (allowed && one_in(&rng, 2))
        term->values = memcpy(out, term->values, bytes);
}

/* The terms of all ranks, at one level of teams. */
struct level {
    struct am__term list[MOST_PARTS];
    char *partials[MOST_PARTS];
    int count;
    bool are_inputs;
};

static void free_partials(const struct tree *tree, const struct level *level)
{
    for (int i = 0; !level->are_inputs && i < level->count; i++)
        check_and_free(level->partials[i], tree->count * am__partial_width(&tree->reduction));
}

/* Cuts a level into teams of up to `most` terms, each of which reduces its subtrees. */
static void go_up(const struct tree *tree, struct level *level, struct level *above, int most)
{
    const struct am__reduction reduction = {tree->reduction.dtype, tree->reduction.op,
                                            tree->reduction.parts, .factors = NULL};
    size_t bytes = tree->count * am__partial_width(&reduction);
    above->count = 0;
    above->are_inputs = false;
    for (int at = 0; at < level->count;) {
        struct am__terms team = {level->list + at, 1 + random_below(&rng, most), level->are_inputs};
        team.count = team.count < level->count - at ? team.count : level->count - at;
        while (team.count) {
            struct am__terms subtree = am__take_subtree(&team, &reduction);
            char *partial = above->partials[above->count] = guarded(bytes);
            perhaps_in_place(level->list + at, subtree.count, am__partials_are_plain(&reduction),
                             partial, bytes);
            am__reduce_subtree(&reduction, subtree, partial, tree->count);
            above->list[above->count++] =
                (struct am__term){subtree.list->first, am__ranks_of(subtree), partial, 0};
            at += subtree.count;
        }
    }
    free_partials(tree, level);
}

static void check_cut(const struct tree *tree, int levels)
{
    static struct level both[2];
    struct level *level = both;
    const struct am__reduction *reduction = &tree->reduction;
    level->count = reduction->parts;
    level->are_inputs = true;
    for (int rank = 0; rank < reduction->parts; rank++)
        level->list[rank] = (struct am__term){rank, 1, tree->inputs[rank], factors[rank]};
    for (int i = 1; i <= levels; level = &both[i++ % 2])
        go_up(tree, level, &both[i % 2], 2 << random_below(&rng, 6));
    char *out = guarded(tree->bytes);
    perhaps_in_place(level->list, level->count,
                     level->are_inputs || am__partials_are_plain(reduction), out, tree->bytes);
    am__reduce_root(reduction, (struct am__terms){level->list, level->count, level->are_inputs},
                    out, tree->count);
    free_partials(tree, level);
    check_result(tree, out);
}

/* Past one tile, where the ranks are few. */
static void check_cuts(const struct am__reduction *reduction)
{
    struct tree tree =
        make_tree(reduction,
                  8 + random_below(&rng, reduction->parts <= 20 ? 6000 : 20000 / reduction->parts));
    for (int set = 0; use_set(set); set++)
        for (int levels = 0; levels <= 3; levels++)
            check_cut(&tree, levels);
    free_tree(&tree);
}

TEST(any_cut_into_subtrees)
{
    const int part_counts[] = {2, 3, 5, 6, 7, 8, 9, 12, 17, 20, 64, 65, 100, 255, 1023, MOST_PARTS};
    for (int i = 0; i < COUNT(part_counts); i++)
        for_each_kernel(part_counts[i], check_cuts);
}

static void check_all_at_once(const struct am__reduction *reduction)
{
    struct tree tree = make_tree(reduction, 4104 + random_below(&rng, 300));
    for (int set = 0; use_set(set); set++) {
        int part = random_below(&rng, reduction->parts);
        const void *input = tree.inputs[part];
        char *out = guarded(tree.bytes);
        tree.inputs[part] = memcpy(out, input, tree.bytes);
        am__reduce(reduction, tree.inputs, out, tree.count);
        tree.inputs[part] = input;
        check_result(&tree, out);
    }
    free_tree(&tree);
}

TEST(many_long_inputs_in_place)
{
    const int part_counts[] = {9, 16, 25, 73};
    for (int i = 0; i < COUNT(part_counts); i++)
        for_each_kernel(part_counts[i], check_all_at_once);
}

/* The partials' sums come closest to overflowing here. */
TEST(the_mean_of_the_most_inputs_at_their_largest)
{
    static const void *inputs[MOST_FACTORS];
    static unsigned char largest[4096], out[sizeof largest];
    memset(largest, 0xFF, sizeof largest);
    for (int part = 0; part < MOST_FACTORS; part++)
        inputs[part] = largest;
    use_set(0);
    for (am_dtype dtype = AM_U8; dtype <= AM_U64; dtype++) {
        memset(out, 0, sizeof out);
        CHECK_OK(am_reduce_local(inputs, MOST_FACTORS, out, sizeof out / am_dtype_size(dtype),
                                 dtype, AM_MEAN));
        CHECK(memcmp(out, largest, sizeof out) == 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_cut_into_subtrees),
        cmocka_unit_test(many_long_inputs_in_place),
        cmocka_unit_test(the_mean_of_the_most_inputs_at_their_largest),
    };
    return cmocka_run_group_tests(tests, make_factors, NULL);
}
