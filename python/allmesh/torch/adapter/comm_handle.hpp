// A handle to a process group's am_comm, which threads share until one of them closes it.
#pragma once

#include <pthread.h>

#include <condition_variable>
#include <shared_mutex>

#include "c_calls.hpp"

namespace allmesh
{

using Clock = std::chrono::steady_clock;

inline Clock::time_point in_seconds(double seconds)
{
    constexpr double years = 1e8;
    return Clock::now() + std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(
                              seconds < 0 || seconds > years ? years : seconds));
}

inline double seconds_until(Clock::time_point time)
{
    return std::max(0.0, std::chrono::duration<double>(time - Clock::now()).count());
}

class CommHandle
{
  public:
    const int rank, size;
    std::atomic<bool> shares_trace = false; // that of its parent

    explicit CommHandle(am_comm *comm) : rank(am_rank(comm)), size(am_size(comm)), comm(comm)
    {
    }

    // Keeps the communicator from being destroyed while `function` has it.
    template <class Function> auto use(Function function)
    {
        std::shared_lock lock(users);
        if (!closed)
            return function(comm);
        // Until it is destroyed, the library may still write to a posted call's buffer.
        lock.unlock();
        std::lock_guard destroyed(closing);
        fail("the process group has been destroyed");
    }

    void abort(const char *reason)
    {
        std::shared_lock lock(users);
        am_comm_abort(comm, reason);
    }

    void save_trace()
    {
        std::shared_lock lock(users, std::try_to_lock); // a destroy may wait long for other ranks
        if (lock && comm && !shares_trace)
            am_trace_save(comm);
    }

    // Waits for the users, whose calls must be about to end.
    void close()
    {
        std::lock_guard whole(closing);
        closed = true;
        std::unique_lock lock(users);
        am_comm_destroy(std::exchange(comm, nullptr));
    }

    // A forked child has none of the threads, and any lock may be held.
    bool is_inherited() const
    {
        return forks() != forks_at_start;
    }

    void refuse_if_inherited() const
    {
        if (is_inherited())
            fail("the process group belongs to the parent of this fork");
    }

  private:
    am_comm *comm;
    std::shared_mutex users;
    std::mutex closing;
    std::atomic<bool> closed = false;
    const unsigned forks_at_start = forks();

    // Unlike getpid, this takes no system call. It changes only while a child has one thread.
    static unsigned forks()
    {
        static unsigned count = (pthread_atfork(nullptr, nullptr, [] { count++; }), 0);
        return count;
    }
};

} // namespace allmesh
