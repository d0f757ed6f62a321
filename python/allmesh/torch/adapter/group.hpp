// One process group: its communicator, its unfinished operations, and their shutdown.
//
// The library orders the collectives that are posted. Only one with something left to do after its
// calls holds back later ones, which could otherwise get between its calls, or read its tensors
// before they are written back.
#pragma once

#include <list>
#include <ranges>

#include <torch/csrc/distributed/c10d/Work.hpp>

#include "rank_names.hpp"
#include "streams.hpp"
#include "traits.hpp"
#include "workers.hpp"

namespace allmesh
{

// What a group needs of an operation.
class Operation : public c10d::Work
{
  public:
    using List = std::list<c10::intrusive_ptr<Operation>>;
    using c10d::Work::Work;

    // Takes it as far as it gets by then, and tells whether it has its result.
    virtual bool advance(Clock::time_point deadline) = 0;
    // Has it advanced soon, on another thread.
    virtual void wake() = 0;

    bool is_message() const
    {
        return c10d::isP2POp(opType_);
    }

  private:
    friend class Group; // whose mutex guards these
    List::iterator place;
    bool holds_back = true, is_held = false;
};

class Group
{
  public:
    CommHandle handle;
    const Traits traits;
    RankNames names; // set before any call
    const std::shared_ptr<Workers> workers = std::make_shared<Workers>();
    bool bound = false; // to a GPU, by its first collective there

    Group(am_comm *comm, Traits traits) : handle(comm), traits(std::move(traits))
    {
    }

    static std::shared_ptr<Group> create(am_comm *comm, const Traits &traits)
    {
        std::lock_guard lock(all().mutex);
        return all().groups.emplace_back(std::make_shared<Group>(comm, traits));
    }

    // Keeps it, and so its tensors, even if the program lets go.
    void add(const c10::intrusive_ptr<Operation> &operation)
    {
        std::lock_guard lock(mutex);
        Operation::List &list = operation->is_message() ? messages : collectives;
        operation->place = list.insert(list.end(), operation);
    }

    // Makes a blocking call that is no operation, and tells whether it has. It does not if an
    // earlier collective is unfinished.
    bool run_directly(const am_call &call)
    {
        std::unique_lock running(direct, std::try_to_lock);
        if (std::lock_guard lock(mutex); !running || !collectives.empty())
            return false;
        handle.use([&](am_comm *comm) { check(am_run(comm, &call)); });
        return true;
    }

    // For async collectives on a GPU. The first that asks chooses the device.
    c10::Stream side_stream(c10::Device device)
    {
        std::lock_guard lock(mutex);
        if (!side)
            side = c10::impl::VirtualGuardImpl(c10::kCUDA).getStreamFromGlobalPool(device, true);
        return *side;
    }

    // If the group has used a GPU: waits for its collectives, and for the current stream there.
    void await_gpu()
    {
        std::unique_lock lock(mutex);
        std::optional<c10::Stream> stream = side;
        lock.unlock();
        if (!stream)
            return;
        for (const auto &collective : copy_of(collectives))
            collective->advance(in_seconds(AM_FOREVER));
        stream->synchronize();
        c10::impl::VirtualGuardImpl(c10::kCUDA).getStream(stream->device()).synchronize();
    }

    // Whether no earlier collective holds it back, or with `alone`, is unfinished. If one is, the
    // operation is woken when that may have changed.
    bool admits(Operation &operation, bool alone)
    {
        std::lock_guard lock(mutex);
        operation.is_held = !operation.is_message() && operation.place != collectives.begin() &&
                            (alone || (*std::prev(operation.place))->holds_back);
        return !operation.is_held;
    }

    void let_pass(Operation &operation)
    {
        std::lock_guard lock(mutex);
        operation.holds_back = false;
        wake_next(operation);
    }

    // The caller must have a reference too.
    void remove(Operation &operation)
    {
        std::lock_guard lock(mutex);
        wake_next(operation);
        (operation.is_message() ? messages : collectives).erase(operation.place);
    }

    // Lets what is under way end, for up to `max_wait` seconds, and then aborts it.
    void close(double max_wait)
    {
        if (handle.is_inherited())
            return;
        if (!drain(in_seconds(max_wait))) {
            handle.abort("its process group ended with calls unfinished");
            drain(in_seconds(grace));
        }
        handle.close();
        drain(in_seconds(1)); // the receives, which have just failed
        workers->stop();
        std::lock_guard lock(all().mutex);
        all().groups.remove_if([&](const auto &group) { return group.get() == this; });
    }

    // So that a script that just ends is not taken for dead, and no worker outlives Python.
    static void close_all()
    {
        std::unique_lock lock(all().mutex);
        auto groups = all().groups;
        lock.unlock();
        Clock::time_point deadline = in_seconds(grace);
        for (const auto &group : groups | std::views::reverse)
            group->close(seconds_until(deadline));
    }

    static void save_traces()
    {
        std::unique_lock lock(all().mutex);
        auto groups = all().groups;
        lock.unlock();
        for (const auto &group : groups)
            group->handle.save_trace();
    }

    // For an end that the program has not asked for, and so may be a crash.
    static constexpr double grace = 10;

  private:
    std::mutex mutex;
    Operation::List collectives, messages;
    std::optional<c10::Stream> side;
    std::timed_mutex direct; // held during a direct call, so that closing can wait for it

    void wake_next(const Operation &operation)
    {
        auto next = std::next(operation.place);
        if (!operation.is_message() && next != collectives.end() &&
            std::exchange((*next)->is_held, false))
            (*next)->wake();
    }

    Operation::List copy_of(const Operation::List &list)
    {
        std::lock_guard lock(mutex);
        return list;
    }

    // Whether the collectives, the sends, the receives that have arrived, and their callbacks have
    // ended by then.
    bool drain(Clock::time_point deadline)
    {
        if (!std::unique_lock(direct, deadline))
            return false;
        do {
            for (const auto &collective : copy_of(collectives))
                if (!collective->advance(deadline))
                    return false;
            if (!workers->drain(deadline))
                return false;
        } while (!copy_of(collectives).empty()); // callbacks may have issued more
        // A send that nobody waits for may never be received.
        Clock::time_point soon = std::min(deadline, in_seconds(grace));
        for (const auto &message : copy_of(messages))
            if (message->retrieveOpType() != c10d::OpType::SEND)
                message->advance({});
            else if (!message->advance(soon))
                return false;
        return workers->drain(deadline);
    }

    struct Registry {
        std::mutex mutex;
        std::list<std::shared_ptr<Group>> groups;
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
