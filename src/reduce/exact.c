/* Brings terms to the exact kernels, from buffers, strided views and devices, and on the program's
 * threads. Also has the exact sums that need no communicator. */
#include "reduce/exact.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "allmesh/exact.h"
#include "allmesh/info.h"
#include "reduce/exact_kernels.h"
#include "reduce/float_mode.h"
#include "tensor/view.h"

enum { GATHERED_BYTES = 256 << 10 }; /* of an operand that cannot be read in place, at a time */

/* Of the set that all other reductions use. */
static am__exact_kernel *current_kernel(void)
{
#if defined(__x86_64__) && !defined(PORTABLE_ONLY)
    const char *set = am_kernels();
    if (strcmp(set, "avx512") == 0)
        return am__exact_kernel_avx512;
    if (strcmp(set, "avx2") == 0 && __builtin_cpu_supports("fma"))
        return am__exact_kernel_avx2;
#elif defined(__aarch64__) && !defined(PORTABLE_ONLY)
    if (strcmp(am_kernels(), "neon") == 0)
        return am__exact_kernel_neon;
#endif
    return am__exact_kernel_portable;
}

static void add_terms(struct am__superaccumulator *sum, am_dtype dtype, const char *a,
                      const char *b, size_t bytes)
{
    am__exact_kernel *kernel = current_kernel();
    size_t width = dtype == AM_F64 ? sizeof(double) : sizeof(float);
    uint64_t callers_mode = use_default_mode();
    for (size_t at = 0; at < bytes; at += AM__MOST_KERNEL_TERMS * width) {
        size_t count = am__min((bytes - at) / width, AM__MOST_KERNEL_TERMS);
        kernel(sum, dtype, a + at, b ? b + at : NULL, count);
        am__count_terms(sum, count);
    }
    restore_mode(callers_mode);
}

struct job {
    struct am__superaccumulator *sum;
    am_dtype dtype;
    const struct am__view *a, *b;
    _Atomic am_status *failure; /* of any piece */
};

static am_status add_range(const struct job *job, struct am__superaccumulator *sum, size_t offset,
                           size_t bytes)
{
    if (!job->a->ndim && !(job->b && job->b->ndim)) {
        add_terms(sum, job->dtype, job->a->base + offset, job->b ? job->b->base + offset : NULL,
                  bytes);
        return AM_OK;
    }
    size_t room = am__min(bytes, GATHERED_BYTES);
    char *buffer = malloc(job->b ? 2 * room : room);
    am_status status = buffer ? AM_OK : AM_ERR_MEMORY;
    for (size_t done = 0; done < bytes && status == AM_OK; done += room) {
        size_t part = am__min(bytes - done, room);
        const char *a = am__view_bytes(job->a, offset + done, part, buffer);
        const char *b =
            a && job->b ? am__view_bytes(job->b, offset + done, part, buffer + room) : NULL;
        if (!a || (job->b && !b))
            status = AM_ERR_DEVICE;
        else
            add_terms(sum, job->dtype, a, b, part);
    }
    free(buffer);
    return status;
}

static void add_piece(const void *work, size_t offset, size_t bytes)
{
    const struct job *job = work;
    struct am__superaccumulator part = {0};
    am_status status = add_range(job, &part, offset, bytes);
    if (status != AM_OK)
        *job->failure = status;
    am__merge_atomically(job->sum, &part);
}

static am_status sum_views(struct am__superaccumulator *sum, am_dtype dtype,
                           const struct am__view *a, const struct am__view *b,
                           const struct am__parallel *parallel)
{
    _Atomic am_status failure = AM_OK;
    struct job job = {sum, dtype, a, b, &failure};
    am_status status = AM_OK;
    memset(sum, 0, sizeof *sum);
    if (am__is_worth_spreading(parallel, a->bytes) && !a->staging && !(b && b->staging)) {
        am__spread(parallel, a->bytes, add_piece, &job);
        am__carry(sum);
        status = failure;
    } else if (a->bytes) {
        status = add_range(&job, sum, 0, a->bytes);
    }
    return status == AM_ERR_MEMORY ? am__fail_memory() : status;
}

void am__sum_buffers(struct am__superaccumulator *sum, am_dtype dtype, const void *a, const void *b,
                     size_t count, const struct am__parallel *parallel)
{
    struct am__view views[2];
    am__view_flat(&views[0], a, count * am__width(dtype));
    am__view_flat(&views[1], b, count * am__width(dtype));
    sum_views(sum, dtype, &views[0], b ? &views[1] : NULL, parallel); /* flat views cannot fail */
}

static void swap_dimensions(struct am__layout *layout, int one, int other)
{
    size_t length = layout->shape[one];
    ptrdiff_t stride = layout->strides[one];
    layout->shape[one] = layout->shape[other];
    layout->strides[one] = layout->strides[other];
    layout->shape[other] = length;
    layout->strides[other] = stride;
    layout->dense = false;
}

static void reverse_dimension(struct am__layout *layout, int dim)
{
    layout->base += (ptrdiff_t)(layout->shape[dim] - 1) * layout->strides[dim];
    layout->strides[dim] = -layout->strides[dim];
    layout->dense = false;
}

/* The order of terms does not matter, so a transposed or reversed tensor is read as it lies. The
 * second layout keeps its elements paired with the first's. */
static void put_in_memory_order(struct am__layout pair[2])
{
    for (int dim = 0; dim < pair->ndim; dim++) {
        if (pair->strides[dim] < 0) {
            reverse_dimension(&pair[0], dim);
            reverse_dimension(&pair[1], dim);
        }
        for (int d = dim; d > 0 && pair->strides[d - 1] < pair->strides[d]; d--) {
            swap_dimensions(&pair[0], d - 1, d);
            swap_dimensions(&pair[1], d - 1, d);
        }
    }
}

am_status am__sum_layouts(struct am__superaccumulator *sum, am_dtype dtype,
                          const struct am__layout *a, const struct am__layout *b,
                          const struct am__parallel *parallel)
{
    struct am__layout pair[2] = {*a, b ? *b : *a};
    struct am__view views[2];
    if (a->bytes && !a->dense)
        put_in_memory_order(pair);
    am__view_of(&views[0], &pair[0]);
    am__view_of(&views[1], &pair[1]);
    return sum_views(sum, dtype, &views[0], b ? &views[1] : NULL, parallel);
}

am_status am__check_exact_type(am_dtype dtype)
{
    AM__CHECK_ARG(dtype == AM_F32 || dtype == AM_F64, "an exact sum needs f32 or f64, not %s",
                  am_dtype_name(dtype));
    return AM_OK;
}

am_status am__check_exact(struct am__exact_form form, const void *a, const void *b, const void *out,
                          size_t count)
{
    AM__TRY(am__check_exact_type(form.dtype));
    AM__CHECK_ARG(count <= PTRDIFF_MAX / sizeof(double), "%zu elements are too many", count);
    AM__CHECK_ARG(a || !count, "%s is NULL", form.is_dot ? "a" : "in");
    AM__CHECK_ARG(b || !count || !form.is_dot, "b is NULL");
    AM__CHECK_ARG(out, "out is NULL");
    return AM_OK;
}

static am_status sum_locally(struct am__exact_form form, const void *a, const void *b, void *out,
                             size_t count)
{
    struct am__superaccumulator sum;
    int64_t words[AM__MOST_PACKED_WORDS];
    AM__TRY(am__check_exact(form, a, b, out, count));
    am__sum_buffers(&sum, form.dtype, a, b, count, &(struct am__parallel){0});
    am__pack_sum(&sum, form, words);
    am__round_packed_sum(words, form, out);
    return AM_OK;
}

am_status am_exact_sum_local(const void *in, void *out, size_t count, am_dtype dtype)
{
    return sum_locally((struct am__exact_form){dtype, false}, in, NULL, out, count);
}

am_status am_exact_dot_local(const void *a, const void *b, void *out, size_t count, am_dtype dtype)
{
    return sum_locally((struct am__exact_form){dtype, true}, a, b, out, count);
}
