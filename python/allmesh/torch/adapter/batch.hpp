// One operation of PyTorch's as a batch of the library's calls, with all that they point to.
#pragma once

#include <list>

#include "c_calls.hpp"
#include "flat_tensors.hpp"
#include "rank_names.hpp"

namespace allmesh
{

class Batch
{
  public:
    const int rank, size;
    const RankNames &names;
    c10::SmallVector<am_call, 1> calls;
    // Runs once the calls have finished, and may add others.
    std::function<void(Batch &)> then;
    bool failed_on_all_ranks = false;

    Batch(int rank, int size, const RankNames &names) : rank(rank), size(size), names(names)
    {
    }

    void add(const am_call &call)
    {
        calls.push_back(call);
    }

    // If it is a copy, it is filled before the next calls, and written back after the last.
    Flat &flat(at::TensorList tensors, Flat::Use use)
    {
        return flats.emplace_back(tensors, use);
    }

    template <class Value> Value &keep(Value value)
    {
        kept.push_back(std::make_shared<Value>(std::move(value)));
        return *static_cast<Value *>(kept.back().get());
    }

    // Only for a failure that every rank finds at this same point.
    [[noreturn]] void fail_on_all_ranks(const std::string &message)
    {
        failed_on_all_ranks = true;
        fail(message);
    }

    // Replaces all with a call that tells every rank what is wrong.
    void refuse(am_kind kind, std::string why)
    {
        clear();
        add({.kind = kind, .refusal = keep(std::move(why)).c_str()});
    }

    bool has_copies_to_fill() const
    {
        return std::ranges::any_of(flats, &Flat::must_fill);
    }

    bool ends_with_its_calls() const
    {
        return !then && std::ranges::none_of(flats, &Flat::must_write_back);
    }

    void fill_copies()
    {
        std::ranges::for_each(flats, &Flat::fill);
    }

    void write_back() const
    {
        std::ranges::for_each(flats, &Flat::write_back);
    }

    void clear()
    {
        calls.clear();
        then = nullptr;
        flats.clear();
        kept.clear();
    }

  private:
    std::list<Flat> flats;
    std::vector<std::shared_ptr<void>> kept;
};

} // namespace allmesh
