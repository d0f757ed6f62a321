// The one Work of all calls between startCoalescing and endCoalescing.
#pragma once

#include <torch/csrc/distributed/c10d/Work.hpp>

namespace allmesh
{

class Coalesced : public c10d::Work
{
  public:
    std::vector<c10::intrusive_ptr<c10d::Work>> parts;

    explicit Coalesced(int rank) : c10d::Work(rank, c10d::OpType::COALESCED)
    {
    }

    bool isCompleted() override
    {
        return std::ranges::all_of(parts, [](const auto &part) { return part->isCompleted(); });
    }

    bool wait(std::chrono::milliseconds max_wait) override
    {
        return std::ranges::all_of(parts, [&](const auto &part) { return part->wait(max_wait); });
    }

    c10::intrusive_ptr<c10::ivalue::Future> getFuture() override
    {
        c10::List<c10::intrusive_ptr<c10::ivalue::Future>> futures(
            c10::FutureType::create(c10::ListType::ofTensors()));
        for (const auto &part : parts)
            futures.push_back(part->getFuture());
        return c10::collectAll(futures)->then(
            [](c10::ivalue::Future &all) {
                all.value(); // which throws a part's failure
                return c10::IValue(std::vector<at::Tensor>());
            },
            c10::ListType::ofTensors());
    }
};

} // namespace allmesh
