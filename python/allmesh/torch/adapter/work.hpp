// The c10d::Work of a collective, send or receive: it posts a batch and takes its result. A thread
// that waits does that itself, so a blocking call wakes nobody. Otherwise the library's callback
// has a worker do it.
#pragma once

#include <c10/core/StreamGuard.h>

#include "batch.hpp"
#include "group.hpp"
#include "parallel_for.hpp"
#include "streams.hpp"

namespace allmesh
{

class Work : public Operation
{
  public:
    // The inputs are for the profiler. With bad arguments it fails as `kind`.
    Work(std::shared_ptr<Group> group, am_kind kind, c10d::OpType type, const Tensors &inputs,
         Tensors outputs, double timeout)
        : Operation(group->handle.rank, type,
                    at::hasCallbacks() ? title(*group, kind, type).c_str() : nullptr,
                    at::hasCallbacks() ? std::optional(inputs) : std::nullopt),
          batch(group->handle.rank, group->handle.size, group->names),
          stream(current_stream(inputs.empty() ? outputs : inputs)), group(std::move(group)),
          timeout(timeout), kind(kind), outputs(std::move(outputs))
    {
    }

    Batch batch;                       // filled in before its group gets it
    std::optional<c10::Stream> stream; // on a GPU: the one current at the call, or its group's
    uint64_t number = 0;               // among its group's operations

    // For a new one: makes blocking calls, so that the library's progress thread sleeps on.
    void run()
    {
        Foreground foreground;
        blocks = true;
        advance(in_seconds(AM_FOREVER));
        Operation::wait();
    }

    // For a new collective on a GPU. As with ProcessGroupNCCL, an async one runs on a stream of its
    // group's, which the program's stream joins at a wait.
    void choose_stream(const Tensors &inputs, bool in_background)
    {
        c10::Stream side = group->side_stream(stream->device());
        if (!in_background || side.device() != stream->device())
            return;
        fork_stream(*stream, side, {inputs, outputs});
        stream = side;
    }

    // NCCL needs all groups' calls in the program's order, so on a GPU none is left to a worker.
    void start()
    {
        if (!advance({}) && stream && !has_posted_all)
            advance(in_seconds(AM_FOREVER));
    }

    bool advance(Clock::time_point deadline) override
    {
        std::unique_lock lock(mutex_);
        if (!cv_.wait_until(lock, deadline, [&] { return has_result || !attended; }) || has_result)
            return has_result;
        attended = true;
        std::exception_ptr error;
        for (bool ended = false; !ended;) {
            if (request || cv_.wait_until(lock, deadline, [&] { return woken; })) {
                bool was_woken = std::exchange(woken, false);
                lock.unlock();
                try {
                    ended = (!request || take_result(was_woken, deadline)) && go_on();
                } catch (...) {
                    ended = true;
                    error = std::current_exception();
                }
                lock.lock();
            }
            if (!ended && !woken && Clock::now() >= deadline) {
                attended = false;
                cv_.notify_all();
                return false;
            }
        }
        lock.unlock();
        end(error);
        return true;
    }

    void wake() override
    {
        std::lock_guard lock(mutex_);
        woken = true;
        cv_.notify_all();
        if (!attended)
            group->workers->add([work = self()] { work->advance({}); });
    }

    bool isCompleted() override
    {
        return advance({}) && Operation::isCompleted() && (!event || event->query());
    }

    bool wait(std::chrono::milliseconds max_wait) override
    {
        using namespace std::chrono;
        group->handle.refuse_if_inherited();
        Foreground foreground;
        Clock::time_point deadline = in_seconds(to_seconds(max_wait));
        advance(deadline);
        return Operation::wait(max_wait == kNoTimeout
                                   ? kNoTimeout
                                   : std::max(ceil<milliseconds>(deadline - Clock::now()), 1ms));
    }

    // Waiting calls this, and the stream may by then be another.
    void synchronize() override
    {
        if (event)
            event->block(c10::impl::VirtualGuardImpl(c10::kCUDA).getStream(stream->device()));
    }

    void abort() override
    {
        group->handle.abort("Work.abort");
    }

    Tensors result() override
    {
        std::lock_guard lock(mutex_);
        TORCH_CHECK(has_result, "wait for the work before asking for its result");
        return outputs;
    }

    c10::intrusive_ptr<c10::ivalue::Future> getFuture() override
    {
        std::lock_guard lock(mutex_);
        if (!has_result && !timer)
            timer = start_timer();
        return need_future();
    }

    // The flight recorder asks for this of every call, so it starts no timeout.
    c10::intrusive_ptr<c10::ivalue::Future> getFutureResult() override
    {
        using c10d::WorkResult;
        auto result = c10::make_intrusive<c10::ivalue::Future>(c10::AnyEnumType::get());
        std::unique_lock lock(mutex_);
        auto outputs_future = need_future();
        lock.unlock();
        outputs_future->addCallback([result](c10::ivalue::Future &done) {
            WorkResult outcome = done.hasError() ? WorkResult::COMM_ERROR : WorkResult::SUCCESS;
            result->markCompleted(static_cast<uint8_t>(outcome));
        });
        return result;
    }

    bool hasFutureResult() const
    {
        return true;
    }

    uint64_t getSequencenumber() const override
    {
        return number;
    }

  protected:
    const std::shared_ptr<Group> group;
    const double timeout;

    // For a timeout that runs from when the future is asked for.
    virtual std::optional<Workers::Key> start_timer()
    {
        return {};
    }

  private:
    const am_kind kind;
    const Tensors outputs;
    // Under the mutex. One thread at a time attends to it.
    bool attended = false, woken = true, has_result = false;
    std::exception_ptr failure;
    c10::intrusive_ptr<c10::ivalue::Future> future;
    std::optional<Workers::Key> timer;
    std::atomic<bool> has_posted_all = false;
    // Of that thread.
    bool blocks = false, has_called = false;
    am_request *request = nullptr;
    std::optional<c10::Event> event; // how far the stream had come at the end

    static std::string title(const Group &group, am_kind kind, c10d::OpType type)
    {
        return c10::str(group.traits.name, ":",
                        type == c10d::OpType::RECVANYSOURCE ? "recvAnySource" : am_kind_name(kind));
    }

    c10::intrusive_ptr<Work> self()
    {
        return c10::intrusive_ptr<Work>::reclaim_copy(this);
    }

    // With the mutex.
    c10::intrusive_ptr<c10::ivalue::Future> need_future()
    {
        if (future)
            return future;
        future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(),
                                                          stream ? std::vector{stream->device()}
                                                                 : std::vector<c10::Device>());
        if (has_result)
            complete_future(); // it has no callbacks yet, so the lock does no harm
        return future;
    }

    // It waits in slices, between which the group can close.
    bool take_result(bool has_finished, Clock::time_point deadline)
    {
        double slice = std::min(seconds_until(deadline), 0.1);
        group->handle.use([&](am_comm *) {
            check(has_finished ? am_wait(request)
                  : slice > 0  ? am_wait_for(request, slice, &has_finished)
                               : am_test(request, &has_finished));
        });
        if (!has_finished)
            return false;
        request = nullptr;
        batch.calls.clear();
        std::lock_guard lock(mutex_);
        woken = false; // by that request
        return true;
    }

    // Goes on until it has ended, which it tells, or needs to be woken.
    bool go_on()
    {
        c10::OptionalStreamGuard guard(stream);
        if (!has_called && !group->admits(*this, false))
            return false;
        if (stream && !is_message() && !std::exchange(group->bound, true))
            group->handle.use([&](am_comm *comm) {
                check(am_comm_bind(comm, {AM_DEVICE_CUDA, stream->device_index()}));
            });
        for (;; batch.calls.clear()) {
            if (!prepare())
                return false;
            if (batch.calls.empty())
                return true;
            has_called = true;
            if (!blocks)
                break;
            group->handle.use([&](am_comm *comm) {
                check(batch.calls.size() == 1
                          ? am_run(comm, batch.calls.data()) // posts nothing
                          : am_run_batch(comm, batch.calls.data(), batch.calls.size()));
            });
        }
        group->handle.use([&](am_comm *comm) {
            check(am_post_batch(comm, batch.calls.data(), batch.calls.size(), &request));
            check(am_on_finish(request, on_finish, this));
        });
        has_posted_all = batch.ends_with_its_calls();
        if (has_posted_all)
            group->let_pass(*this);
        return false;
    }

    static void on_finish(void *work, am_status, const char *) noexcept
    {
        static_cast<Work *>(work)->wake();
    }

    // All of PyTorch's part before, between or after the calls. False if it needs to be woken.
    bool prepare()
    {
        // Parameters and inference tensors are written too, from any thread.
        at::AutoDispatchBelowADInplaceOrView unrecorded;
        void *native_stream = nullptr;
        try {
            native_stream = handle_of(stream);
            if (batch.calls.empty() && batch.then)
                std::exchange(batch.then, nullptr)(batch);
            if (batch.has_copies_to_fill() && !group->admits(*this, true))
                return false;
            batch.fill_copies();
            if (batch.calls.empty())
                batch.write_back();
            if (batch.calls.empty() && stream)
                event.emplace(c10::kCUDA).record(*stream);
            if (!blocks)
                group->workers->start();
        } catch (...) {
            // A rank that just left would have its next call taken for this one. So it refuses the
            // first call of a collective, or else aborts the communicator.
            if (has_called || is_message()) {
                if (!batch.failed_on_all_ranks)
                    group->handle.abort(current_error());
                throw;
            }
            batch.refuse(kind, current_error());
        }
        for (am_call &call : batch.calls) {
            call.struct_size = sizeof call;
            call.op = group->traits.adapt(call.op);
            call.timeout = is_message() && timeout != 0 ? AM_FOREVER : timeout;
            call.stream = native_stream;
        }
        return true;
    }

    void end(std::exception_ptr error)
    {
        batch.clear();
        std::unique_lock lock(mutex_);
        has_result = true;
        failure = error;
        bool owes_future = future.defined();
        if (timer)
            group->workers->remove(*timer);
        if (owes_future) {
            auto complete = [work = self()] {
                work->complete_future();
                work->finish(work->failure);
            };
            group->workers->add(complete, true);
        }
        cv_.notify_all();
        lock.unlock();
        group->remove(*this);
        if (!owes_future)
            finish(error);
    }

    void complete_future()
    {
        if (failure)
            return future->setError(failure);
        c10::OptionalStreamGuard guard(stream);
        future->markCompleted(outputs);
    }
};

} // namespace allmesh
