// Collectives take turns in the order of their issue. A thread that waits for one whose turn has
// come runs it itself, so a blocking call wakes nobody; workers run the rest.
#pragma once

#include <deque>
#include <thread>

#include "channel.hpp"
#include "outcome.hpp"

namespace allmesh
{

class Queue;

struct Job {
    am_kind kind; // that it fails as, if its arguments are bad
    double timeout;
    std::function<void(Caller &)> run;
};

class Collective : public Outcome
{
  public:
    template <class... Arguments>
    Collective(std::shared_ptr<Queue> queue, Job job, Arguments &&...arguments)
        : Outcome(std::forward<Arguments>(arguments)...), queue(std::move(queue)),
          job(std::move(job))
    {
    }

    bool wait(std::chrono::milliseconds timeout = kNoTimeout) override;
    void abort() override;

    void run(am_comm *comm, bool &bound)
    {
        if (stream && !std::exchange(bound, true))
            check(am_comm_bind(comm, {AM_DEVICE_CUDA, stream->device_index()}));
        Caller caller(comm, job.timeout);
        try {
            caller.stream = handle_of(stream);
            on_stream([&] { std::exchange(job.run, nullptr)(caller); });
        } catch (...) {
            caller.report_and_rethrow(job.kind);
        }
    }

  private:
    const std::shared_ptr<Queue> queue;
    Job job;
};

class Queue : public std::enable_shared_from_this<Queue>
{
  public:
    const std::shared_ptr<Channel> channel;

    explicit Queue(std::shared_ptr<Channel> channel) : channel(std::move(channel))
    {
    }

    // Unless it is to run unattended, the caller must wait for it next.
    void add(c10::intrusive_ptr<Collective> collective, bool unattended)
    {
        std::lock_guard lock(mutex);
        waiting.push_back(std::move(collective));
        if (unattended)
            summon();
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

    void dismiss_workers()
    {
        std::lock_guard lock(mutex);
        dismissed = true;
        summons.notify_all();
    }

  private:
    std::mutex mutex;
    std::condition_variable summons, ended;
    std::deque<c10::intrusive_ptr<Collective>> waiting;
    bool running = false, dismissed = false;
    bool bound = false; // to a GPU, by its first collective there; for whoever has the turn
    int idle_workers = 0;
    int busy = 0; // collectives that run, or whose callbacks do
    static inline thread_local std::vector<const Queue *> nested; // those of this thread

    bool has_turn() const
    {
        return !running && !waiting.empty();
    }

    // Callbacks may wait for later collectives, so there are as many workers as that takes.
    void summon()
    {
        if (!has_turn())
            return;
        if (idle_workers) {
            summons.notify_one();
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
            summons.wait(lock, [&] { return has_turn() || dismissed; });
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
            channel->use([&](am_comm *comm) { collective->run(comm, bound); });
        } catch (...) {
            failure = std::current_exception();
        }
        bool may_block = collective->seal(failure);

        lock.lock();
        running = false;
        if (may_block || !will_go_on)
            summon();
        lock.unlock();
        collective->announce();
        collective.reset(); // which may take the GIL, to free tensors
        lock.lock();
        busy--;
        nested.pop_back();
        ended.notify_all();
    }
};

inline bool Collective::wait(std::chrono::milliseconds timeout)
{
    queue->channel->refuse_if_inherited();
    if (timeout == kNoTimeout)
        queue->run_if_next(this);
    return Outcome::wait(timeout);
}

inline void Collective::abort()
{
    queue->channel->abort("Work.abort");
}

} // namespace allmesh
