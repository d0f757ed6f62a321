#include "support/sweep.h"

#include <stdio.h>
#include <stdlib.h>

#include "support/device.h"
#include "support/paths.h"
#include "support/pool.h"

enum { SMALL_BYTES = 2000, LARGE_BYTES = 200000, ARENA_TENSORS = 32 };
enum { LARGE_TURNS_DIVISOR = SLOW_BUILD ? 24 : 8, DEVICE_TURNS_DIVISOR = 8 };

__attribute__((constructor)) static void choose_the_device(void)
{
    if (getenv("TEST_DEVICE"))
        hidden_device_register();
}

void give_ranks_a_pool(struct rank *self)
{
    static struct pool pool;
    if (self->index == 1)
        return;
    pool_start(&pool);
    self->options.parallel_threads = 1 + POOL_WORKERS;
    self->options.parallel_for = pool_parallel_for;
    self->options.parallel_context = &pool;
}

bool sweep_uses_zero_copy(const struct rank *self)
{
    return !self->options.always_copy && (self->is_thread || self->round == 1);
}

unsigned sweep(struct rank *self, int turns, void (*property)(struct generator *))
{
    size_t chunk = self->options.chunk_bytes;
    struct generator model = {self->comm, self->index, self->size,
                              .bytes = chunk ? SMALL_BYTES : LARGE_BYTES};
    if (self->round == 1) {
        model.arena.bytes = (size_t)ARENA_TENSORS * model.bytes;
        model.arena.base = alloc_shared(self->comm, model.arena.bytes);
    }
    if (test_device)
        CHECK_OK(am_comm_bind(self->comm, test_device->of_rank(self->index)));
    unsigned paths = test_device ? ~0u : 0; /* the host's paths are not for devices to take */
    turns /= !chunk ? LARGE_TURNS_DIVISOR : test_device ? DEVICE_TURNS_DIVISOR : 1;
    for (; model.turn < turns; model.turn++) {
        struct generator gen = model;
        gen.all.state = ((chunk * MOST_RANKS + self->size) * 2 + self->round) << 20 | gen.turn;
        gen.own.state = random_bits(&gen.all) + self->index;
        property(&gen);
        paths |= test_device ? 0 : last_path(self->comm);
    }
    return paths;
}

static void describe_shape(const struct generator *gen, am_kind kind, struct shape shape, am_op op)
{
    char lengths[MOST_DIMS * 24] = "";
    for (int dim = 0, used = 0; dim < shape.ndim; dim++)
        used += snprintf(lengths + used, sizeof lengths - used, " %zu", shape.lengths[dim]);
    describe("turn %d: %s %s of [%s ] blocks of %s (%zu B)", gen->turn, am_kind_name(kind),
             op ? am_op_name(op) : "move", lengths, am_dtype_name(shape.dtype),
             am_dtype_size(shape.dtype));
}

struct shape generate_shape(struct generator *gen, am_kind kind, int least_dims, am_op *op)
{
    am_dtype dtype;
    random_type(&gen->all, kind, &dtype, op);
    /* Wide blocks pass the limit, or their tensors would have no room for a shape. */
    int width = (int)am_dtype_size(dtype), blocks = gen->bytes / (width < 32 ? width : 32);
    struct shape shape =
        random_shape(&gen->all, dtype, least_dims, one_in(&gen->all, 4) ? 6 : blocks);
    describe_shape(gen, kind, shape, *op);
    return shape;
}

/* One strided view makes all ranks copy, so in some turns every rank's views are dense. */
struct guarded_tensor generate_tensor(struct generator *gen, struct shape shape)
{
    if (gen->turn % 3 == 0)
        return random_dense_tensor(&gen->own, shape, &gen->arena);
    return random_guarded_tensor(&gen->own, shape, &gen->arena);
}

am_status run_or_post(struct generator *gen, const am_call *call)
{
    struct device_copy device_copy;
    call = device_copy_open(&device_copy, gen->rank, call);
    am_status status =
        one_in(&gen->own, 4) ? am_wait(post(gen->comm, call)) : am_run(gen->comm, call);
    device_copy_close(&device_copy);
    return status;
}
