#include "support/exact_case.h"

#include "support/device.h"
#include "support/exact_oracle.h"

static am_range random_share(struct generator *gen, size_t count)
{
    am_range own = {0};
    size_t start = 0;
    for (int rank = 0; rank < gen->size; rank++) {
        size_t left = count - start, most = one_in(&gen->all, 3) ? left : left / gen->size;
        size_t length =
            rank + 1 == gen->size ? left : (size_t)random_below(&gen->all, (int)most + 1);
        if (rank == gen->rank)
            own = (am_range){start, length};
        start += length;
    }
    return own;
}

static struct shape shape_for(struct rng *rng, am_dtype dtype, size_t count)
{
    struct shape shape = {dtype, 1, {count}};
    for (size_t factor = 2; factor <= 5; factor++) {
        if (shape.lengths[0] % factor == 0 && one_in(rng, 2)) {
            shape.lengths[0] /= factor;
            shape.lengths[shape.ndim++] = factor;
        }
    }
    return shape;
}

static struct array array_of(struct shape shape, const void *data)
{
    size_t bytes = shape_blocks(shape) * am_dtype_size(shape.dtype);
    return (struct array){shape, memcpy(allocate(bytes + 1), data, bytes)};
}

static struct guarded_tensor operand(struct generator *gen, struct shape shape, const char *data,
                                     bool is_dense)
{
    struct guarded_tensor tensor =
        (is_dense ? random_dense_tensor : random_guarded_tensor)(&gen->own, shape, &gen->arena);
    guarded_fill(&tensor, tensor.view, array_of(shape, data));
    return tensor;
}

/* The second operand may stay on the host while the others go to the device. */
static am_status run_on_tensors(struct generator *gen, am_exact_call call)
{
    struct device_copy first, second;
    const am_call *moved =
        device_copy_open(&first, gen->rank, &(am_call){.in = call.in, .out = call.out});
    call.in = moved->in;
    call.out = moved->out;
    am_call times = {.in = call.times};
    moved = device_copy_open(&second, gen->rank + random_below(&gen->own, 2), &times);
    call.times = moved->in;
    am_status status = am_exact_run(gen->comm, &call);
    device_copy_close(&first);
    device_copy_close(&second);
    return status;
}

am_status run_exact_case(struct generator *gen, double timeout)
{
    int most = one_in(&gen->all, 3) ? 2 * gen->size : gen->bytes / (int)sizeof(double);
    struct terms terms = random_terms(&gen->all, (size_t)random_below(&gen->all, most + 1));
    am_range own = random_share(gen, terms.count);
    size_t offset = own.start * am_dtype_size(terms.dtype);
    bool is_contiguous = timeout == 0 && one_in(&gen->own, 3);
    struct shape shape = shape_for(&gen->own, terms.dtype, own.length), one = {terms.dtype, 1, {1}};
    struct guarded_tensor a = operand(gen, shape, terms.a + offset, is_contiguous), b = {0};
    if (terms.b)
        b = operand(gen, shape, terms.b + offset, is_contiguous);
    struct guarded_tensor out = random_dense_tensor(&gen->own, one, &gen->arena);

    am_status status;
    if (!is_contiguous)
        status = run_on_tensors(gen, (am_exact_call){sizeof(am_exact_call), a.view, b.view,
                                                     out.view, .timeout = timeout});
    else if (terms.b)
        status = am_exact_dot(gen->comm, a.view.data, b.view.data, out.view.data, own.length,
                              terms.dtype);
    else
        status = am_exact_sum(gen->comm, a.view.data, out.view.data, own.length, terms.dtype);
    if (status == AM_OK)
        guarded_expect(&out, out.view, array_of(one, &(uint64_t){exact_oracle(&terms)}));
    guarded_verify(&a);
    guarded_verify(&b);
    guarded_verify(&out);
    free_terms(&terms);
    return status;
}
