// One process group: its communicator, its queue of collectives, its pending messages, and their
// shutdown.
#pragma once

#include <ranges>

#include "p2p.hpp"
#include "queue.hpp"

namespace allmesh
{

class Group
{
  public:
    const std::shared_ptr<CommHandle> handle;
    const std::shared_ptr<Queue> queue = std::make_shared<Queue>(handle);
    const std::shared_ptr<PendingMessages> pending =
        std::shared_ptr<PendingMessages>(new PendingMessages{handle});

    explicit Group(am_comm *comm) : handle(std::make_shared<CommHandle>(comm))
    {
        std::lock_guard lock(all().mutex);
        all().groups.push_back(*this);
    }

    // Lets what is under way end, for up to `patience` seconds, and then aborts it.
    void close(double max_wait) const
    {
        if (handle->is_inherited())
            return;
        // A send that nobody waits for may never be received.
        Clock::time_point deadline = in_seconds(max_wait);
        if (!queue->drain(deadline) ||
            !pending->flush_sends(std::min(deadline, in_seconds(grace)))) {
            handle->abort("its process group ended with calls unfinished");
            queue->drain(in_seconds(grace));
        }
        handle->close();
        queue->stop_workers();
        pending->fail_all();
        std::lock_guard lock(all().mutex);
        all().groups.remove_if([&](const Group &group) { return group.handle == handle; });
    }

    // So that a script that just ends is not taken for dead, and no worker outlives Python.
    static void close_all()
    {
        std::unique_lock lock(all().mutex);
        std::list<Group> groups = all().groups;
        lock.unlock();
        Clock::time_point deadline = in_seconds(grace);
        for (const Group &group : groups | std::views::reverse)
            group.close(
                std::max(0.0, std::chrono::duration<double>(deadline - Clock::now()).count()));
    }

    // For an end that the program has not asked for, and so may be a crash.
    static constexpr double grace = 10;

  private:
    struct Registry {
        std::mutex mutex;
        std::list<Group> groups;
    };

    // Never freed, and in a forked child empty.
    static Registry &all()
    {
        static Registry *registry = [] {
            pthread_atfork(nullptr, nullptr, [] { registry = new Registry; });
            return new Registry;
        }();
        return *registry;
    }
};

} // namespace allmesh
