// Sends and receives. They are posted at once, and the library's progress thread advances them. As
// with Gloo, the group's timeout runs only while someone waits.
#pragma once

#include <list>
#include <thread>

#include "channel.hpp"
#include "flat.hpp"
#include "outcome.hpp"

namespace allmesh
{

class Message;

// Holds the unfinished messages, whose tensors must stay even if the program lets go of them.
struct Mail {
    const std::shared_ptr<Channel> channel;
    std::mutex mutex;
    std::condition_variable ended;
    std::list<c10::intrusive_ptr<Message>> unfinished;
    int watchers = 0;

    void sweep();
    bool flush_sends(Clock::time_point deadline); // and takes the receives that have arrived
    void fail_all();                              // once the channel is closed
};

class Message : public Outcome
{
  public:
    const bool sends;

    Message(std::shared_ptr<Mail> mail, c10d::OpType type, const char *title,
            const std::vector<at::Tensor> &tensors, int peer, double timeout)
        : Outcome(mail->channel->rank, type, title, tensors, tensors, current_stream(tensors)),
          sends(type == c10d::OpType::SEND), mail(std::move(mail)), peer(peer), timeout(timeout),
          data(outputs, sends ? Flat::Read : Flat::Written)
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
        std::lock_guard own(settling);
        mail->channel->use([&](am_comm *comm) {
            check(am_post(comm, &call, &request));
            std::lock_guard lock(mail->mutex);
            place = mail->unfinished.insert(mail->unfinished.end(), self());
        });
    }

    // Whether it has ended by then. Other threads get their turn, and closing its chance, between
    // slices.
    bool settle(Clock::time_point deadline)
    {
        while (!Outcome::isCompleted()) {
            double left = std::chrono::duration<double>(deadline - Clock::now()).count();
            std::unique_lock own(settling, std::try_to_lock);
            if (own && request) {
                if (!has_ended(std::clamp(left, 0.0, slice)) && left <= 0)
                    return false;
                if (!request) {
                    own.unlock();
                    conclude();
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
        return settle({});
    }

    bool wait(std::chrono::milliseconds patience = kNoTimeout) override
    {
        mail->channel->refuse_if_inherited();
        if (patience == kNoTimeout)
            settle_or_abort();
        else if (!settle(in_seconds(to_seconds(patience))))
            fail(lateness(to_seconds(patience)));
        return Outcome::wait();
    }

    int sourceRank() const override
    {
        std::lock_guard lock(mutex_);
        TORCH_CHECK(!sends && completed_ && !exception_, "only a finished receive has a source");
        return stats.peer;
    }

    void abort() override
    {
        mail->channel->abort("Work.abort");
    }

  private:
    static constexpr double slice = 0.1;
    const std::shared_ptr<Mail> mail;
    const int peer;
    const double timeout;
    const Flat data;
    am_stats stats = {};
    std::list<c10::intrusive_ptr<Message>>::iterator place;
    std::mutex settling; // guards the request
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
            mail->channel->use([&](am_comm *) {
                check(seconds > 0 ? am_wait_for(request, seconds, &finished)
                                  : am_test(request, &finished));
            });
            if (!finished)
                return false;
            mail->channel->abort_if_throws([&] {
                on_stream([&] {
                    if (!sends)
                        data.write_back();
                });
            });
        } catch (...) {
            failure = std::current_exception();
        }
        request = nullptr;
        seal(failure);
        return true;
    }

    void conclude()
    {
        {
            std::lock_guard lock(mail->mutex);
            mail->unfinished.erase(place); // the caller has a reference too
        }
        announce();
    }

    std::string lateness(double seconds) const
    {
        return c10::str(sends ? "send" : "recv", " timed out: waited ", seconds, " s for ",
                        peer == AM_ANY_SOURCE ? "any rank" : c10::str("rank ", peer));
    }

    void settle_or_abort()
    {
        if (settle(in_seconds(timeout)))
            return;
        mail->channel->abort(lateness(timeout).c_str());
        settle(in_seconds(AM_FOREVER));
    }

    void watch() override
    {
        std::lock_guard lock(mail->mutex);
        std::thread([message = self(), mail = mail]() mutable {
            message->settle_or_abort();
            message.reset();
            std::lock_guard ending(mail->mutex);
            mail->watchers--;
            mail->ended.notify_all();
        }).detach();
        mail->watchers++;
    }
};

// Looks at two for each that is posted, so those that nobody asks about cannot pile up.
inline void Mail::sweep()
{
    for (int i = 0; i < 2; i++) {
        c10::intrusive_ptr<Message> orphan;
        std::unique_lock lock(mutex);
        if (unfinished.empty())
            return;
        if (unfinished.front().use_count() == 1)
            orphan = unfinished.front();
        unfinished.splice(unfinished.end(), unfinished, unfinished.begin());
        lock.unlock();
        if (orphan)
            orphan->settle({});
    }
}

inline bool Mail::flush_sends(Clock::time_point deadline)
{
    std::unique_lock lock(mutex);
    auto messages = unfinished;
    lock.unlock();
    bool flushed = true;
    for (auto &message : messages)
        flushed &=
            message->settle(message->sends ? deadline : Clock::time_point()) || !message->sends;
    return flushed;
}

inline void Mail::fail_all()
{
    std::unique_lock lock(mutex);
    auto messages = unfinished;
    lock.unlock();
    for (auto &message : messages)
        message->settle({});
    lock.lock();
    // Bounded, as this very thread may be a watcher, in a callback.
    ended.wait_for(lock, std::chrono::seconds(1), [&] { return !watchers; });
}

} // namespace allmesh
