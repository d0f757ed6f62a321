// Lends PyTorch's intra-op threads to the library, where that takes no CPU from other work.
//
// OpenMP wakes a whole team for each loop and waits for all of it, so a loop takes a time slice if
// the threads outnumber the CPUs. They do by default under multiprocessing, where each rank has a
// thread for every core. And each thread that starts a loop gets a team of its own, so a call in
// the background, which would compete with the program's team, stays on its one thread.
#pragma once

#include <sched.h>

#include <fstream>
#include <span>

#include <ATen/Parallel.h>
#include <allmesh.h>
#if HAS_COMPILED_PARALLEL_FOR
#include <torch/csrc/stable/c/shim.h>
#endif

namespace allmesh
{

// What a rank tells the others as it joins.
struct CpuUse {
    char boot_id[40] = {};
    cpu_set_t cpus = {};
    int64_t threads = at::get_num_threads();

    CpuUse()
    {
        std::ifstream("/proc/sys/kernel/random/boot_id").read(boot_id, sizeof boot_id);
        sched_getaffinity(0, sizeof cpus, &cpus); // a failure leaves none, and so lends no thread
    }

    bool competes_with(const CpuUse &other) const
    {
        cpu_set_t both;
        CPU_AND(&both, &cpus, &other.cpus);
        return std::ranges::equal(boot_id, other.boot_id) && CPU_COUNT(&both);
    }

    bool has_cpus_among(std::span<const CpuUse> ranks) const
    {
        cpu_set_t shared = {};
        int64_t all_threads = 0;
        for (const CpuUse &rank : ranks) {
            if (competes_with(rank)) {
                CPU_OR(&shared, &shared, &rank.cpus);
                all_threads += rank.threads;
            }
        }
        return threads <= CPU_COUNT(&cpus) && all_threads <= CPU_COUNT(&shared);
    }
};

// While one exists, its thread is the program's own, and waits for a call.
class Foreground
{
  public:
    static inline thread_local bool is_here = false;

    ~Foreground()
    {
        is_here = was_here;
    }

  private:
    const bool was_here = std::exchange(is_here, true);
};

#if HAS_COMPILED_PARALLEL_FOR
// torch_parallel_for is at::parallel_for, compiled within PyTorch. The template itself would be
// serial here, or need an OpenMP runtime from this compiler.
inline void parallel_for(int count, am_piece_function *piece, void *work, void *context)
{
    struct Loop {
        am_piece_function *piece;
        void *work;
    } loop = {piece, work};
    auto run = [](int64_t begin, int64_t end, void *subject) {
        auto [piece, work] = *static_cast<Loop *>(subject);
        for (int64_t index = begin; index < end; index++)
            piece(static_cast<int>(index), work);
    };
    if (Foreground::is_here && at::get_num_threads() <= reinterpret_cast<intptr_t>(context))
        torch_parallel_for(0, count, 1, run, &loop);
    else
        run(0, count, &loop);
}
#else
constexpr am_parallel_for_function *parallel_for = nullptr;
#endif

inline void lend_threads(am_options &options, std::span<const CpuUse> ranks)
{
    // A subgroup does not see all ranks of its host, but an earlier group has.
    static std::atomic<bool> oversubscribed = false;
    const CpuUse &own = ranks[options.rank];
    if (!own.has_cpus_among(ranks))
        oversubscribed = true;
    if (oversubscribed || !HAS_COMPILED_PARALLEL_FOR)
        return;
    options.parallel_threads = static_cast<int>(own.threads);
    options.parallel_for = parallel_for;
    options.parallel_context = reinterpret_cast<void *>(own.threads);
}

} // namespace allmesh
