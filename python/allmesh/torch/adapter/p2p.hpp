// Sends and receives. They are posted at once, and the library's progress thread advances them. As
// with Gloo, the group's timeout runs only while someone waits.
#pragma once

#include <list>
#include <thread>

#include "comm_handle.hpp"
#include "flat_tensors.hpp"
#include "parallel_for.hpp"
#include "work.hpp"

namespace allmesh
{

class Message;

// Holds the unfinished messages, whose tensors must stay even if the program lets go of them.
struct PendingMessages {
    const std::shared_ptr<CommHandle> handle;
    std::mutex mutex;
    std::condition_variable ended;
    std::list<c10::intrusive_ptr<Message>> unfinished;
    int watchers = 0;

    void reap();
    bool flush_sends(Clock::time_point deadline); // and takes the receives that have arrived
    void fail_all();                              // once the handle is closed
};

class Message : public WorkBase
{
  public:
    const bool sends;

    Message(std::shared_ptr<PendingMessages> pending, c10d::OpType type, const char *title,
            const std::vector<at::Tensor> &tensors, int peer, double timeout)
        : WorkBase(pending->handle->rank, type, title, tensors, tensors, current_stream(tensors)),
          sends(type == c10d::OpType::SEND), pending(std::move(pending)), peer(peer),
          timeout(timeout), data(outputs, sends ? Flat::Read : Flat::Written)
    {
    }

    void post(int tag)
    {
        am_call call = {.struct_size = sizeof call,
                        .kind = sends ? AM_SEND : AM_RECV,
                        .in = data.view,
                        .out = data.view,
                        .peer = peer,
                        .tag = tag,
                        .timeout = AM_FOREVER,
                        .stream = handle_of(stream),
                        .stats = &stats};
        std::lock_guard own(request_mutex);
        pending->handle->use([&](am_comm *comm) {
            check(am_post(comm, &call, &request));
            std::lock_guard lock(pending->mutex);
            place = pending->unfinished.insert(pending->unfinished.end(), self());
        });
    }

    // Whether it has ended by then. Other threads get their turn, and closing its chance, between
    // slices.
    bool wait_until(Clock::time_point deadline)
    {
        while (!WorkBase::isCompleted()) {
            double left = std::chrono::duration<double>(deadline - Clock::now()).count();
            std::unique_lock own(request_mutex, std::try_to_lock);
            if (own && request) {
                if (!has_ended(std::clamp(left, 0.0, slice)) && left <= 0)
                    return false;
                if (!request) {
                    own.unlock();
                    complete();
                }
            } else if (left <= 0) {
                return false;
            } else {
                own = {};
                std::unique_lock lock(mutex_);
                cv_.wait_for(lock, std::chrono::duration<double>(std::min(left, slice)),
                             [&] { return completed_; });
            }
        }
        return true;
    }

    bool isCompleted() override
    {
        return wait_until({});
    }

    bool wait(std::chrono::milliseconds max_wait = kNoTimeout) override
    {
        pending->handle->refuse_if_inherited();
        Foreground foreground;
        if (max_wait == kNoTimeout)
            wait_or_abort();
        else if (!wait_until(in_seconds(to_seconds(max_wait))))
            fail(timeout_message(to_seconds(max_wait)));
        return WorkBase::wait();
    }

    int sourceRank() const override
    {
        std::lock_guard lock(mutex_);
        TORCH_CHECK(!sends && completed_ && !exception_, "only a finished receive has a source");
        return stats.peer;
    }

    void abort() override
    {
        pending->handle->abort("Work.abort");
    }

  private:
    static constexpr double slice = 0.1;
    const std::shared_ptr<PendingMessages> pending;
    const int peer;
    const double timeout;
    const Flat data;
    am_stats stats = {};
    std::list<c10::intrusive_ptr<Message>>::iterator place;
    std::mutex request_mutex; // guards the request
    am_request *request = nullptr;

    c10::intrusive_ptr<Message> self()
    {
        return c10::intrusive_ptr<Message>::reclaim_copy(this);
    }

    bool has_ended(double seconds)
    {
        std::exception_ptr failure;
        try {
            bool finished = false;
            pending->handle->use([&](am_comm *) {
                check(seconds > 0 ? am_wait_for(request, seconds, &finished)
                                  : am_test(request, &finished));
            });
            if (!finished)
                return false;
            pending->handle->abort_if_throws([&] {
                on_stream([&] {
                    if (!sends)
                        data.write_back();
                });
            });
        } catch (...) {
            failure = std::current_exception();
        }
        request = nullptr;
        set_result(failure);
        return true;
    }

    void complete()
    {
        {
            std::lock_guard lock(pending->mutex);
            pending->unfinished.erase(place); // the caller has a reference too
        }
        notify_completion();
    }

    std::string timeout_message(double seconds) const
    {
        return c10::str(sends ? "send" : "recv", " timed out: waited ", seconds, " s for ",
                        peer == AM_ANY_SOURCE ? "any rank" : c10::str("rank ", peer));
    }

    void wait_or_abort()
    {
        if (wait_until(in_seconds(timeout)))
            return;
        pending->handle->abort(timeout_message(timeout).c_str());
        wait_until(in_seconds(AM_FOREVER));
    }

    void watch() override
    {
        std::lock_guard lock(pending->mutex);
        std::thread([message = self(), pending = pending]() mutable {
            message->wait_or_abort();
            message.reset();
            std::lock_guard ending(pending->mutex);
            pending->watchers--;
            pending->ended.notify_all();
        }).detach();
        pending->watchers++;
    }
};

// Looks at two for each that is posted, so those that nobody asks about cannot pile up.
inline void PendingMessages::reap()
{
    for (int i = 0; i < 2; i++) {
        c10::intrusive_ptr<Message> abandoned;
        std::unique_lock lock(mutex);
        if (unfinished.empty())
            return;
        if (unfinished.front().use_count() == 1)
            abandoned = unfinished.front();
        unfinished.splice(unfinished.end(), unfinished, unfinished.begin());
        lock.unlock();
        if (abandoned)
            abandoned->wait_until({});
    }
}

inline bool PendingMessages::flush_sends(Clock::time_point deadline)
{
    std::unique_lock lock(mutex);
    auto messages = unfinished;
    lock.unlock();
    bool flushed = true;
    for (auto &message : messages)
        flushed &=
            message->wait_until(message->sends ? deadline : Clock::time_point()) || !message->sends;
    return flushed;
}

inline void PendingMessages::fail_all()
{
    std::unique_lock lock(mutex);
    auto messages = unfinished;
    lock.unlock();
    for (auto &message : messages)
        message->wait_until({});
    lock.lock();
    // Bounded, as this very thread may be a watcher, in a callback.
    ended.wait_for(lock, std::chrono::seconds(1), [&] { return !watchers; });
}

} // namespace allmesh
