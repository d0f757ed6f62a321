// Sends and receives. As with Gloo, the group's timeout runs only while someone waits. It may have
// changed since the communicator was made, so it is kept here. Only that of
// ALLMESH_TIMEOUT, which is given as 0, is left to the library.
#pragma once

#include "work.hpp"

namespace allmesh
{

class Message : public Work
{
  public:
    Message(std::shared_ptr<Group> group, am_kind kind, c10d::OpType type, const Tensors &tensors,
            int peer, int tag, double timeout)
        : Work(std::move(group), kind, type, tensors, tensors, timeout), sends(kind == AM_SEND),
          peer(peer)
    {
        am_tensor data = batch.flat(tensors, sends ? Flat::Read : Flat::Written).view;
        batch.add({.kind = kind,
                   .in = data,
                   .out = data,
                   .peer = peer,
                   .tag = tag,
                   .envelope = &envelope});
        at::AutoDispatchBelowADInplaceOrView unrecorded;
        batch.fill_copies(); // now, so that a failure is raised by the call
    }

    bool wait(std::chrono::milliseconds max_wait) override
    {
        group->handle.refuse_if_inherited();
        Foreground foreground;
        if (max_wait == kNoTimeout)
            abort_unless_done_by(own_deadline());
        else if (!advance(in_seconds(to_seconds(max_wait))))
            fail(timeout_message(to_seconds(max_wait)));
        return Work::wait(kNoTimeout);
    }

    int sourceRank() const override
    {
        std::lock_guard lock(mutex_);
        TORCH_CHECK(!sends && completed_ && !exception_, "only a finished receive has a source");
        return envelope.peer;
    }

  private:
    const bool sends;
    const int peer;
    am_envelope envelope = {};

    std::string timeout_message(double seconds) const
    {
        return c10::str(sends ? "send" : "recv", " timed out: waited ", seconds, " s for ",
                        peer == AM_ANY_SOURCE ? "any rank" : group->names(peer));
    }

    Clock::time_point own_deadline() const
    {
        return in_seconds(timeout != 0 ? timeout : AM_FOREVER);
    }

    void abort_unless_done_by(Clock::time_point deadline)
    {
        if (!advance(deadline))
            group->handle.abort(timeout_message(timeout).c_str());
    }

    std::optional<Workers::Key> start_timer() override
    {
        auto expire = [message = c10::intrusive_ptr<Message>::reclaim_copy(this)] {
            message->abort_unless_done_by({});
        };
        return group->workers->add(expire, false, own_deadline());
    }
};

} // namespace allmesh
