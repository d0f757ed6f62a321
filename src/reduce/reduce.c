/* Picks the kernel set, and gives each stretch of a buffer to the kernel that suits it. */
#include "reduce/reduce.h"

#include <stdatomic.h>
#include <string.h>

#include "allmesh/info.h"
#include "reduce/float_mode.h"
#include "reduce/kernels.h"
#include "reduce/tiles.h"
#include "tensor/dtype.h"

enum { WORTH_ALIGNING_BYTES = 2048 };
enum { WORTH_TILING_BYTES = 4096 }; /* shorter inputs give a prefetcher no time to help */

struct kernel_set {
    const char *name;
    const struct am__kernels *kernels;
    bool (*runs_here)(void); /* NULL: always */
};

#if defined(__x86_64__) && !defined(PORTABLE_ONLY)
#include <cpuid.h>

static bool has_avx512(void)
{
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

static bool has_avx2(void)
{
    unsigned eax, ebx, ecx, edx;
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
           (ecx & bit_F16C);
}
#endif

static const struct kernel_set kernel_sets[] = {
#if defined(__x86_64__) && !defined(PORTABLE_ONLY)
    {"avx512", &am__kernels_avx512, has_avx512},
    {"avx2", &am__kernels_avx2, has_avx2},
#elif defined(__aarch64__) && !defined(PORTABLE_ONLY)
    {"neon", &am__kernels_neon, NULL},
#endif
    {"portable", &am__kernels_portable, NULL},
};

/* Points at constants, and racing threads store the same choice: relaxed order is enough. */
static _Atomic(const struct kernel_set *) chosen_set;

static const struct kernel_set *runnable_set(int index)
{
    for (size_t i = 0; i < AM__COUNT(kernel_sets); i++)
        if ((!kernel_sets[i].runs_here || kernel_sets[i].runs_here()) && index-- == 0)
            return &kernel_sets[i];
    return NULL;
}

__attribute__((cold, noinline)) static const struct kernel_set *choose_set(int index)
{
    const struct kernel_set *set = runnable_set(index);
    atomic_store_explicit(&chosen_set, set, memory_order_relaxed);
    return set;
}

static inline const struct kernel_set *current_set(void)
{
    const struct kernel_set *set = atomic_load_explicit(&chosen_set, memory_order_relaxed);
    return AM__LIKELY(set) ? set : choose_set(0);
}

const char *am_kernels(void)
{
    return current_set()->name;
}

const char *am__kernel_set_name(int index)
{
    const struct kernel_set *set = runnable_set(index);
    return set ? set->name : NULL;
}

bool am__use_kernel_set(const char *name)
{
    const struct kernel_set *set;
    for (int index = 0; (set = runnable_set(index)); index++)
        if (strcmp(set->name, name) == 0)
            return choose_set(index);
    return false;
}

static inline const struct am__kernel *kernel_for(const struct am__reduction *reduction)
{
    return &current_set()->kernels->of[reduction->dtype][reduction->op];
}

const struct am__conversions *am__conversions_for(const struct am__reduction *reduction)
{
    return &current_set()->kernels->conversions[reduction->dtype][reduction->op];
}

/* A store across two cache lines costs as much as two, so long runs start on a line of `out`. */
static size_t bytes_before_blocks(const struct am__reduction *reduction, const void *out,
                                  size_t bytes)
{
    if (reduction->parts == 1)
        return bytes;
    if (bytes < WORTH_ALIGNING_BYTES)
        return 0;
    return -(uintptr_t)out % AM__LINE & -am__width(reduction->dtype);
}

static void reduce_stretches(const struct am__reduction *reduction, const void *const *inputs,
                             void *out, size_t bytes)
{
    const struct am__kernel *kernel = kernel_for(reduction);
    size_t start = bytes_before_blocks(reduction, out, bytes);
    size_t end = bytes - (bytes - start) % AM__BLOCK_BYTES;
    if (start > 0)
        kernel->any(reduction, inputs, out, 0, start);
    if (end > start)
        kernel->blocks(reduction, inputs, out, start, end);
    if (bytes > end)
        kernel->any(reduction, inputs, out, end, bytes);
}

static inline bool mode_suits(const struct am__kernel *kernel)
{
    if (kernel->need == AM__NEEDS_DEFAULT_MODE)
        return is_default_mode(float_mode());
    return kernel->need == AM__NEEDS_NOTHING || keeps_subnormals();
}

__attribute__((noinline)) static void reduce_in_general(const struct am__reduction *reduction,
                                                        const void *const *inputs, void *out,
                                                        size_t bytes)
{
    if (reduction->parts == 1 && reduction->op != AM_SCALED_SUM) {
        if (bytes && out != inputs[0])
            memcpy(out, inputs[0], bytes);
        return;
    }
    if (reduction->parts > AM__MOST_LEAVES && bytes >= WORTH_TILING_BYTES) {
        struct am__nodes leaves = {.inputs = inputs,
                                   .factors = reduction->factors,
                                   .count = reduction->parts,
                                   .are_inputs = true};
        am__reduce_nodes(reduction, &leaves, true, out, 0, bytes / am__width(reduction->dtype));
        return;
    }
    if (mode_suits(kernel_for(reduction))) {
        reduce_stretches(reduction, inputs, out, bytes);
        return;
    }
    uint64_t callers_mode = float_mode();
    set_float_mode(DEFAULT_FLOAT_MODE);
    reduce_stretches(reduction, inputs, out, bytes);
    set_float_mode(callers_mode);
}

void am__reduce(const struct am__reduction *reduction, const void *const *inputs, void *out,
                size_t count)
{
    const struct am__kernel *kernel = kernel_for(reduction);
    size_t bytes = count * am__width(reduction->dtype);
    bool is_short = bytes > 0 && bytes < AM__BLOCK_BYTES && reduction->parts > 1;
    if (AM__UNLIKELY(!is_short || !mode_suits(kernel)))
        reduce_in_general(reduction, inputs, out, bytes);
    else if (AM__LIKELY(reduction->parts == 2 && bytes <= AM__TINY_BYTES))
        kernel->tiny_pair(reduction, inputs, out, 0, bytes);
    else
        kernel->any(reduction, inputs, out, 0, bytes);
}
