// The c10d::Work that collectives, sends and receives derive from: outputs, and a future on demand.
#pragma once

#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "streams.hpp"

namespace allmesh
{

using Future = c10::intrusive_ptr<c10::ivalue::Future>;

class WorkBase : public c10d::Work
{
  public:
    // The title and the inputs are for the profiler.
    WorkBase(int rank, c10d::OpType type, const char *title, const std::vector<at::Tensor> &inputs,
             std::vector<at::Tensor> outputs, std::optional<c10::Stream> stream)
        : Work(rank, type, at::hasCallbacks() ? title : nullptr,
               at::hasCallbacks() ? std::optional(inputs) : std::nullopt),
          outputs(std::move(outputs)), stream(stream)
    {
    }

    std::vector<at::Tensor> result() override
    {
        std::lock_guard lock(mutex_);
        TORCH_CHECK(has_result, "wait for the work before asking for its result");
        return outputs;
    }

    Future getFuture() override
    {
        std::unique_lock lock(mutex_);
        if (future)
            return future;
        future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors(),
                                                          stream ? std::vector{stream->device()}
                                                                 : std::vector<c10::Device>());
        if (has_result) {
            complete_future(); // it has no callbacks yet, so the lock does no harm
        } else {
            lock.unlock();
            watch();
        }
        return future;
    }

    // Waiting calls this, and the stream may by then be another.
    void synchronize() override
    {
        if (ended)
            ended->block(c10::impl::VirtualGuardImpl(c10::kCUDA).getStream(stream->device()));
    }

    // Ending takes two steps, as the future's callbacks may block. The first fixes the result, and
    // tells whether there may be any.
    bool set_result(std::exception_ptr error)
    {
        std::lock_guard lock(mutex_);
        has_result = true;
        failure = std::move(error);
        return owes_future = future.defined();
    }

    void notify_completion()
    {
        if (owes_future)
            complete_future();
        finish(failure);
    }

  protected:
    const std::vector<at::Tensor> outputs;
    const std::optional<c10::Stream> stream; // that was current at the call, if it is on a GPU

    // Runs `function` with that stream current, and notes how far the stream has then come.
    template <class Function> void on_stream(Function function)
    {
        c10::OptionalStreamGuard guard(stream);
        function();
        if (stream)
            ended.emplace(c10::kCUDA).record(*stream);
    }

    // From now on it must end in the background.
    virtual void watch()
    {
    }

  private:
    std::optional<c10::Event> ended;
    Future future;
    std::exception_ptr failure;
    bool has_result = false, owes_future = false;

    void complete_future()
    {
        if (failure)
            return future->setError(failure);
        c10::OptionalStreamGuard guard(stream);
        future->markCompleted(outputs);
    }
};

} // namespace allmesh
