// The queue of a process group's collectives, which run one at a time in the order of their issue.
// A thread that waits for the first runs it itself, so a blocking call wakes nobody; worker threads
// run the rest.
#pragma once

#include <deque>
#include <thread>

#include "comm_handle.hpp"
#include "parallel_for.hpp"
#include "work.hpp"

namespace allmesh
{

class Queue;

struct Operation {
    am_kind kind; // that it fails as, if its arguments are bad
    double timeout;
    std::function<void(CCalls &)> run;
};

class Collective : public WorkBase
{
  public:
    template <class... Arguments>
    Collective(std::shared_ptr<Queue> queue, Operation operation, Arguments &&...arguments)
        : WorkBase(std::forward<Arguments>(arguments)...), queue(std::move(queue)),
          operation(std::move(operation))
    {
    }

    bool wait(std::chrono::milliseconds timeout = kNoTimeout) override;
    void abort() override;

    void run(am_comm *comm, bool &bound)
    {
        if (stream && !std::exchange(bound, true))
            check(am_comm_bind(comm, {AM_DEVICE_CUDA, stream->device_index()}));
        CCalls calls(comm, operation.timeout);
        try {
            calls.stream = handle_of(stream);
            on_stream([&] { std::exchange(operation.run, nullptr)(calls); });
        } catch (...) {
            calls.report_and_rethrow(operation.kind);
        }
    }

  private:
    const std::shared_ptr<Queue> queue;
    Operation operation;
};

class Queue : public std::enable_shared_from_this<Queue>
{
  public:
    const std::shared_ptr<CommHandle> handle;

    explicit Queue(std::shared_ptr<CommHandle> handle) : handle(std::move(handle))
    {
    }

    // Unless it is to run in the background, the caller must wait for it next.
    void add(c10::intrusive_ptr<Collective> collective, bool in_background)
    {
        std::lock_guard lock(mutex);
        waiting.push_back(std::move(collective));
        if (in_background)
            wake_worker();
    }

    void run_if_next(const Collective *collective)
    {
        std::unique_lock lock(mutex);
        if (has_turn() && waiting.front().get() == collective)
            run_next(lock, false);
    }

    // Whether all collectives and their callbacks have ended by then. A callback may ask too.
    bool drain(Clock::time_point deadline)
    {
        std::unique_lock lock(mutex);
        return ended.wait_until(lock, deadline, [&] {
            return waiting.empty() && busy <= std::ranges::count(nested, this);
        });
    }

    void stop_workers()
    {
        std::lock_guard lock(mutex);
        stopping = true;
        work_available.notify_all();
    }

  private:
    std::mutex mutex;
    std::condition_variable work_available, ended;
    std::deque<c10::intrusive_ptr<Collective>> waiting;
    bool running = false, stopping = false;
    bool bound = false; // to a GPU, by its first collective there; for whoever has the turn
    int idle_workers = 0;
    int busy = 0; // collectives that run, or whose callbacks do
    static inline thread_local std::vector<const Queue *> nested; // those of this thread

    bool has_turn() const
    {
        return !running && !waiting.empty();
    }

    // Callbacks may wait for later collectives, so there are as many workers as that takes.
    void wake_worker()
    {
        if (!has_turn())
            return;
        if (idle_workers) {
            work_available.notify_one();
            return;
        }
        std::thread([self = shared_from_this()] { self->serve(); }).detach();
        idle_workers++;
    }

    void serve()
    {
        pthread_setname_np(pthread_self(), "allmesh torch");
        std::unique_lock lock(mutex);
        for (;;) {
            work_available.wait(lock, [&] { return has_turn() || stopping; });
            idle_workers--;
            if (!has_turn())
                return;
            run_next(lock, true);
            idle_workers++;
        }
    }

    void run_next(std::unique_lock<std::mutex> &lock, bool will_go_on)
    {
        c10::intrusive_ptr<Collective> collective = std::move(waiting.front());
        waiting.pop_front();
        running = true;
        busy++;
        nested.push_back(this);
        lock.unlock();
        std::exception_ptr failure;
        try {
            handle->use([&](am_comm *comm) { collective->run(comm, bound); });
        } catch (...) {
            failure = std::current_exception();
        }
        bool may_block = collective->set_result(failure);

        lock.lock();
        running = false;
        if (may_block || !will_go_on)
            wake_worker();
        lock.unlock();
        collective->notify_completion();
        collective.reset(); // which may take the GIL, to free tensors
        lock.lock();
        busy--;
        nested.pop_back();
        ended.notify_all();
    }
};

inline bool Collective::wait(std::chrono::milliseconds timeout)
{
    queue->handle->refuse_if_inherited();
    Foreground foreground;
    if (timeout == kNoTimeout)
        queue->run_if_next(this);
    return WorkBase::wait(timeout);
}

inline void Collective::abort()
{
    queue->handle->abort("Work.abort");
}

} // namespace allmesh
