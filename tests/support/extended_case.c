/* Reductions over parts, scans, operations without a kernel, and results of another type, in any
 * combination. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/general_case.h"
#include "support/oracle.h"

struct plan {
    struct shape shape; /* of a leaf */
    am_op op;
    am_dtype out_dtype;
    uint64_t seed;
};

/* It neither commutes nor associates, so any other tree or order gives other bytes. */
static void mix(const unsigned char *left, const unsigned char *right, unsigned char *out,
                size_t width)
{
    for (size_t i = 0; i < width; i++)
        out[i] = (unsigned char)(3 * left[i] + 5 * right[(i + 1) % width] + (left[i] >> 3) + 1);
}

static const char *mix_arrays(const void *left, const void *right, void *out, size_t count,
                              void *context)
{
    size_t width = *(const size_t *)context, alignment = width & -width;
    if (((uintptr_t)left | (uintptr_t)right | (uintptr_t)out) % (alignment < 64 ? alignment : 64))
        return "an array is not aligned";
    if (out == left || out == right)
        return "the arrays overlap";
    for (size_t at = 0; at < count * width; at += width)
        mix((const unsigned char *)left + at, (const unsigned char *)right + at,
            (unsigned char *)out + at, width);
    return NULL;
}

static am_indexed better(am_indexed a, am_indexed b, am_op op)
{
    if (a.index < 0 || b.index < 0)
        return b.index < 0 ? a : b;
    if (isnan(a.value) != isnan(b.value))
        return isnan(a.value) ? a : b;
    if (isnan(a.value) || a.value == b.value)
        return b.index < a.index ? b : a;
    return (b.value > a.value) == (op == AM_ARG_MAX) ? b : a;
}

static struct array leaf_input(const struct plan *plan, int leaf)
{
    static const double values[] = {0.0, -0.0, 1, -1, 2.5, 5e-324, INFINITY, -INFINITY, NAN};
    struct array array =
        array_input(plan->shape, plan->op > AM_MAXIMUM ? 0 : plan->op, plan->seed, leaf);
    bool is_indexed = plan->op == AM_ARG_MIN || plan->op == AM_ARG_MAX;
    for (size_t i = 0; is_indexed && i < shape_blocks(plan->shape); i++) {
        am_indexed *element = (am_indexed *)array.data + i;
        uint64_t noise = (uint64_t)element->index;
        *element = (am_indexed){values[noise % (COUNT(values) - (i % 4 != 0))],
                                (int64_t)(noise >> 32) % 9 - 1};
    }
    return array;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static struct array combine_leaves(const struct plan *plan, int first, int count)
{
    if (count == 1)
        return leaf_input(plan, first);
    int half = 1;
    while (2 * half < count)
        half *= 2;
    struct array left = combine_leaves(plan, first, half);
    struct array right = combine_leaves(plan, first + half, count - half);
    struct array result = array_input(plan->shape, 0, 0, 0);
    size_t width = am_dtype_size(plan->shape.dtype);
    for (size_t i = 0; i < shape_blocks(plan->shape); i++) {
        if (plan->op == AM_CUSTOM)
            mix((unsigned char *)left.data + i * width, (unsigned char *)right.data + i * width,
                (unsigned char *)result.data + i * width, width);
        else
            ((am_indexed *)result.data)[i] =
                better(((am_indexed *)left.data)[i], ((am_indexed *)right.data)[i], plan->op);
    }
    free(left.data);
    free(right.data);
    return result;
}

static struct array reduce_leaves(const struct plan *plan, int count)
{
    if (plan->op > AM_MAXIMUM)
        return combine_leaves(plan, 0, count);
    am_dtype in = plan->shape.dtype, out = plan->out_dtype;
    am_dtype wide = in == out ? in : in == AM_F64 || out == AM_F64 ? AM_F64 : AM_F32;
    const void *inputs[MOST_LEAVES];
    double factors[MOST_LEAVES];
    struct array result = {0};
    for (int leaf = 0; leaf < count; leaf++) {
        result = array_convert(leaf_input(plan, leaf), wide);
        inputs[leaf] = result.data;
        factors[leaf] = factor_of(leaf);
    }
    oracle_reduce(inputs, factors, count, result.data, shape_blocks(plan->shape), wide, plan->op);
    for (int leaf = 0; leaf < count - 1; leaf++)
        free((void *)inputs[leaf]);
    return array_convert(result, out);
}

static struct array identities(const struct plan *plan)
{
    struct shape shape = plan->shape;
    shape.dtype = plan->out_dtype;
    struct array array = array_input(shape, 0, 0, 0);
    size_t width = am_dtype_size(shape.dtype);
    for (size_t i = 0; i < shape_blocks(shape); i++) {
        if (plan->op > AM_MAXIMUM)
            ((am_indexed *)array.data)[i] = (am_indexed){0, -1};
        else
            oracle_identity(array.data + i * width, shape.dtype, plan->op);
    }
    return array;
}

static struct plan make_plan(struct generator *gen, am_kind kind, bool is_plain, int leaves)
{
    static const am_dtype custom[] = {AM_U8,         AM_OPAQUE(3),  AM_F64,
                                      AM_OPAQUE(24), AM_OPAQUE(64), AM_OPAQUE(100)};
    struct plan plan = {.seed = random_bits(&gen->all)};
    am_dtype dtype;
    int choice = random_below(&gen->all, is_plain ? 6 : 10);
    bool converts = choice >= 3 && choice < 6;
    do
        random_type(&gen->all, AM_ALL_REDUCE, &dtype, &plan.op);
    while ((converts && dtype > AM_F8_E5M2) || (kind >= AM_SCAN && plan.op == AM_MEAN));
    if (choice < 3) {
        plan.op = choice ? AM_CUSTOM : AM_ARG_MIN + random_below(&gen->all, 2);
        dtype = choice ? custom[random_below(&gen->all, COUNT(custom))] : AM_INDEXED;
    }
    plan.out_dtype = converts ? (am_dtype)AM_F16 + random_below(&gen->all, 6) : dtype;
    int width = (int)am_dtype_size(dtype);
    int blocks = 1 + gen->bytes / (width < 32 ? width : 32) / (1 + leaves / 16);
    do /* the parts take a dimension too */
        plan.shape = random_shape(&gen->all, dtype, kind == AM_REDUCE_SCATTER,
                                  one_in(&gen->all, 4) ? 6 : blocks);
    while (plan.shape.ndim == MOST_DIMS);
    describe("turn %d: %s %s of %d leaves of %zu x %s (%d B) in %d dimensions, to %s", gen->turn,
             am_kind_name(kind), am_op_name(plan.op), leaves, shape_blocks(plan.shape),
             am_dtype_name(dtype), width, plan.shape.ndim, am_dtype_name(plan.out_dtype));
    return plan;
}

/* Balanced, or cut anywhere; in rank order, or in another. */
static am_range own_run(struct generator *gen, int total)
{
    struct split_case cut;
    random_split(&gen->all, &cut, (struct shape){AM_U8, 1, {(size_t)total}}, 0, gen->size);
    int place = gen->rank;
    for (int rank = one_in(&gen->all, 3) ? gen->size - 1 : 0; rank > 0; rank--) {
        int other = random_below(&gen->all, rank + 1);
        place = place == rank ? other : place == other ? rank : place;
    }
    return cut.ranges[place];
}

static am_tensor row_of(am_tensor stack, size_t index)
{
    am_tensor row = narrow(stack, 0, (am_range){index, 1});
    row.ndim--;
    memmove(row.shape, row.shape + 1, (size_t)row.ndim * sizeof *row.shape);
    memmove(row.strides, row.strides + 1, (size_t)row.ndim * sizeof *row.strides);
    return row;
}

/* Returns one of the parts, which may take the result; with no type if there is none. */
static am_tensor lay_out_parts(struct generator *gen, struct general_case *test,
                               const struct plan *plan, int total)
{
    am_range held = own_run(gen, total);
    struct shape stack = {plan->shape.dtype, plan->shape.ndim + 1, {held.length + !held.length}};
    memcpy(stack.lengths + 1, plan->shape.lengths, (size_t)plan->shape.ndim * sizeof(size_t));
    test->first = generate_tensor(gen, stack);
    for (size_t i = 0; i < held.length; i++) {
        am_tensor part = row_of(test->first.view, i);
        guarded_fill(&test->first, part, leaf_input(plan, (int)(held.start + i)));
        test->part_data[i] = part.data;
        test->part_factors[i] = factor_of((int)(held.start + i));
    }
    test->parts = (am_parts){total, held, held.length ? test->part_data : NULL, test->part_factors};
    test->call.parts = &test->parts;
    test->call.in = row_of(test->first.view, 0);
    test->call.in.data = NULL;
    /* An output must not interleave with another input. */
    bool lie_apart = true;
    for (int d = 1; d < stack.ndim && held.length > 1; d++)
        lie_apart &= labs(test->first.view.strides[d]) * (long)(stack.lengths[d] > 1) <=
                     labs(test->first.view.strides[0]) / 2;
    return held.length && lie_apart
               ? row_of(test->first.view, random_below(&gen->own, (int)held.length))
               : (am_tensor){0};
}

static void expect_result(struct generator *gen, struct general_case *test, const struct plan *plan,
                          int leaves, am_tensor input)
{
    am_call *call = &test->call;
    if (!leaves && plan->op == AM_CUSTOM) { /* which leaves the output alone */
        test->second = generate_tensor(gen, plan->shape);
        call->out = test->second.view;
        return;
    }
    struct array result = leaves ? reduce_leaves(plan, leaves) : identities(plan);
    if (call->kind == AM_REDUCE_SCATTER) {
        am_range own = test->cut.ranges[gen->rank];
        result = array_cut(result, call->dim, own);
        input = input.dtype ? narrow(input, call->dim, own) : input;
    }
    if (input.dtype == plan->out_dtype && one_in(&gen->own, 3))
        guarded_expect(&test->first, call->out = input, result);
    else
        general_case_output(gen, test, result);
}

static void generate(struct generator *gen, struct general_case *test, am_kind kind, int parts)
{
    struct plan plan = make_plan(gen, kind, !parts && kind < AM_SCAN, parts ? parts : gen->size);
    int root = random_below(&gen->all, gen->size);
    *test = (struct general_case){
        .call = *CALL(kind, plan.op, .root = root, .factor = factor_of(gen->rank)),
        .width = am_dtype_size(plan.shape.dtype)};
    test->operation = (am_operation){"mix", mix_arrays, &test->width};
    test->call.operation = &test->operation;
    if (kind == AM_REDUCE_SCATTER) {
        test->call.dim = random_below(&gen->all, plan.shape.ndim);
        random_split(&gen->all, &test->cut, plan.shape, test->call.dim, gen->size);
        test->call.split = test->cut.split;
    }
    if (!parts)
        general_case_input(gen, test, leaf_input(&plan, gen->rank));
    am_tensor input = parts ? lay_out_parts(gen, test, &plan, parts) : test->call.in;
    int leaves = kind >= AM_SCAN ? gen->rank + (kind == AM_SCAN) : parts ? parts : gen->size;
    if (kind == AM_REDUCE && gen->rank != root)
        test->call.out_dtype = plan.out_dtype == plan.shape.dtype ? 0 : plan.out_dtype;
    else
        expect_result(gen, test, &plan, leaves, input);
}

static am_kind random_reduction(struct rng *rng)
{
    return one_in(rng, 2) ? AM_ALL_REDUCE : one_in(rng, 2) ? AM_REDUCE : AM_REDUCE_SCATTER;
}

void generate_over_parts(struct generator *gen, struct general_case *test)
{
    am_kind kind = random_reduction(&gen->all);
    int most = one_in(&gen->all, 8) ? MOST_LEAVES : 3 * gen->size + 2;
    generate(gen, test, kind, 1 + random_below(&gen->all, most));
}

void generate_combined_or_converted(struct generator *gen, struct general_case *test)
{
    generate(gen, test, random_reduction(&gen->all), 0);
}

void generate_scan(struct generator *gen, struct general_case *test)
{
    generate(gen, test, one_in(&gen->all, 2) ? AM_SCAN : AM_EXCLUSIVE_SCAN, 0);
}
