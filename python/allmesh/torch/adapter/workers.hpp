// Threads for what must not hold up the library's progress: PyTorch's code, which may need the GIL,
// and the callbacks of futures, which may wait for later futures.
#pragma once

#include <map>
#include <thread>

#include "comm_handle.hpp"

namespace allmesh
{

class Workers : public std::enable_shared_from_this<Workers>
{
  public:
    using Key = std::pair<Clock::time_point, uint64_t>;

    void start()
    {
        std::lock_guard lock(mutex);
        if (!idle && !busy)
            start_thread();
    }

    Key add(std::function<void()> run, bool may_block = false, Clock::time_point due = {})
    {
        std::lock_guard lock(mutex);
        if (!idle && !busy)
            start_thread();
        changed.notify_one();
        return tasks.emplace(Key(due, ++added), Task{std::move(run), may_block}).first->first;
    }

    void remove(Key key)
    {
        std::lock_guard lock(mutex);
        tasks.erase(key);
    }

    // Whether the tasks that are due have ended by then. A task may ask too.
    bool drain(Clock::time_point deadline)
    {
        std::unique_lock lock(mutex);
        if (serving == this && !idle)
            start_thread();
        return ended.wait_until(lock, deadline, [&] {
            return busy == (serving == this) && (tasks.empty() || next_due() > Clock::now());
        });
    }

    void stop()
    {
        std::lock_guard lock(mutex);
        stopping = true;
        changed.notify_all();
    }

  private:
    struct Task {
        std::function<void()> run;
        bool may_block;
    };

    std::mutex mutex;
    std::condition_variable changed, ended;
    std::map<Key, Task> tasks;
    uint64_t added = 0;
    int idle = 0, busy = 0;
    bool stopping = false;
    Clock::time_point last_taken;
    static inline thread_local const Workers *serving = nullptr;

    Clock::time_point next_due() const
    {
        return tasks.begin()->first.first;
    }

    void start_thread()
    {
        std::thread([self = shared_from_this()] { self->serve(); }).detach();
        idle++;
    }

    // The last idle thread starts another before it takes a task that may block. It first waits
    // until the busy ones seem stuck, so that a burst of short callbacks starts none.
    void serve()
    {
        constexpr std::chrono::milliseconds stuck(20);
        pthread_setname_np(pthread_self(), "allmesh torch");
        serving = this;
        std::unique_lock lock(mutex);
        while (!stopping || !tasks.empty()) {
            if (tasks.empty()) {
                changed.wait(lock);
                continue;
            }
            bool needs_spare = idle == 1 && tasks.begin()->second.may_block;
            Clock::time_point due = needs_spare && busy ? last_taken + stuck : next_due();
            if (Clock::now() < due) {
                changed.wait_until(lock, due);
                continue;
            }
            if (needs_spare)
                start_thread();
            run_next(lock);
        }
        idle--;
        changed.notify_all();
    }

    void run_next(std::unique_lock<std::mutex> &lock)
    {
        auto task = tasks.extract(tasks.begin());
        last_taken = Clock::now();
        idle--, busy++;
        if (!tasks.empty())
            changed.notify_one();
        lock.unlock();
        task.mapped().run();
        task = {}; // which may take the GIL, to free tensors
        lock.lock();
        idle++, busy--;
        ended.notify_all();
    }
};

} // namespace allmesh
