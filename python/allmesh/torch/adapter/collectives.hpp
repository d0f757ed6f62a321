// PyTorch's collectives as batches of the library's calls. An exception before the first call is a
// bad argument, and a later one aborts the communicator.
#pragma once

#include <numeric>

#include "batch.hpp"
#include "traits.hpp"

namespace allmesh
{

using Counts = std::vector<size_t>;

template <class Item> const Item &only(const std::vector<Item> &list)
{
    TORCH_CHECK(list.size() == 1, "a rank passes one tensor, or one list, not ", list.size());
    return list[0];
}

// Each of the root's other tensors gets a copy too.
inline void broadcast(Batch &batch, const Tensors &tensors, int root, size_t source)
{
    TORCH_CHECK(source < tensors.size(), "the root's tensor ", source, " is not among ",
                tensors.size());
    am_tensor in = batch.rank == root ? batch.flat(tensors[source], Flat::Read).view : am_tensor{};
    for (size_t i = 0; i < tensors.size(); i++) {
        bool is_source = batch.rank == root && i == source;
        am_tensor out = is_source ? in : batch.flat(tensors[i], Flat::Written).view;
        batch.add(
            {.kind = AM_BROADCAST, .in = batch.rank == root ? in : out, .out = out, .root = root});
    }
}

inline void reduce(Batch &batch, am_kind kind, at::TensorList tensors, const c10d::ReduceOp &op,
                   int root = 0)
{
    bool gets_result = kind == AM_ALL_REDUCE || batch.rank == root;
    am_tensor data = batch.flat(tensors, gets_result ? Flat::Both : Flat::Read).view;
    am_call call = reduction(kind, op, tensors[0]);
    call.in = call.out = data;
    call.root = root;
    batch.add(call);
}

// As with Gloo, each tensor gets the reduction of all tensors of all ranks.
inline void all_reduce_several(Batch &batch, const Tensors &tensors, const c10d::ReduceOp &op,
                               const Traits &traits)
{
    am_call call = reduction(AM_ALL_REDUCE, op, tensors.at(0));
    for (const at::Tensor &tensor : tensors)
        TORCH_CHECK(tensor.is_cpu() && tensor.sizes() == tensors[0].sizes(),
                    "several tensors of one rank must be on the CPU, and have one shape");
    call.in = call.out = batch.flat(tensors, Flat::Read).view;
    at::Tensor rows = at::empty({std::ssize(tensors), tensors[0].numel()}, tensors[0].options());
    call.out = am_vector(rows.data_ptr(), call.in.shape[0], call.in.dtype);
    batch.add(call);
    am_op local_op = call.op == AM_SCALED_SUM ? AM_SUM : traits.adapt(call.op);
    batch.then = [=](Batch &) {
        std::vector<const void *> parts;
        for (const at::Tensor &row : rows.unbind())
            parts.push_back(row.data_ptr());
        check(am_reduce_local(parts.data(), std::ssize(parts), rows.data_ptr(),
                              call.in.shape[0] / parts.size(), call.in.dtype, local_op));
        for (const at::Tensor &tensor : tensors)
            tensor.copy_(rows[0].view(tensor.sizes()));
    };
}

// One call for each run of one type.
inline void all_reduce_together(Batch &batch, at::TensorList tensors, const c10d::ReduceOp &op)
{
    for (size_t start = 0, end = 0; start < tensors.size(); start = end) {
        while (end < tensors.size() && tensors[end].dtype() == tensors[start].dtype())
            end++;
        reduce(batch, AM_ALL_REDUCE, tensors.slice(start, end - start), op);
    }
}

// Between this rank's share and the whole, which is one tensor of equal shares, or a list of any.
// The whole is empty on a rank that has none.
inline void add_with_shares(Batch &batch, am_call call, at::TensorList share_tensors,
                            at::TensorList whole_tensors, bool is_list)
{
    bool gathers = call.kind == AM_ALL_GATHER || call.kind == AM_GATHER;
    Flat &share = batch.flat(share_tensors, gathers ? Flat::Read : Flat::Written);
    if (!whole_tensors.empty()) {
        Flat &whole = batch.flat(whole_tensors, gathers ? Flat::Written : Flat::Read);
        Counts &counts = batch.keep(is_list ? whole.counts(batch.size)
                                            : Counts(batch.size, share.view.shape[0]));
        TORCH_CHECK(is_list || whole.view.shape[0] == counts[0] * counts.size(), "the ",
                    gathers ? "output" : "input", " has ", whole.view.shape[0], " elements, not ",
                    batch.size, " times ", counts[0]);
        if (!share.lies_in(whole, std::reduce(&counts[0], &counts[batch.rank])))
            share.move_away_from(whole);
        (gathers ? call.out : call.in) = whole.view;
        call.split.counts = counts.data();
    }
    (gathers ? call.in : call.out) = share.view;
    batch.add(call);
}

// For an all-to-all whose ranks disagree.
inline void explain_counts(Batch &batch, const Counts &sent, const Counts &expected)
{
    size_t ranks = sent.size();
    Counts &row = batch.keep(sent), &table = batch.keep(Counts(2 * ranks * ranks));
    row.insert(row.end(), expected.begin(), expected.end());
    batch.add({.kind = AM_ALL_GATHER,
               .in = am_vector(row.data(), row.size(), AM_U64),
               .out = am_vector(table.data(), table.size(), AM_U64)});
    batch.then = [ranks, &table](Batch &batch) {
        for (size_t from = 0; from < ranks; from++)
            for (size_t to = 0; to < ranks; to++)
                if (size_t is = table[2 * from * ranks + to],
                    due = table[(2 * to + 1) * ranks + from];
                    is != due)
                    batch.fail_on_all_ranks(c10::str("all_to_all: ", batch.names(from), " sends ",
                                                     is, " elements to ", batch.names(to),
                                                     ", which expects ", due));
        batch.fail_on_all_ranks("all_to_all: ranks disagree about the call");
    };
}

// A receiver alone would know that it got less than it expected. So first all ranks add up a mark
// for each count that they send, and take off one for each that they expect.
inline void exchange(Batch &batch, Flat &out, const Counts &expected, Flat &in, const Counts &sent)
{
    auto mark = [](size_t from, size_t to, size_t count) {
        return c10::twang_mix64(c10::twang_mix64(from * AM_MAX_RANKS + to) + count);
    };
    in.move_away_from(out);
    uint64_t &balance = batch.keep(uint64_t{0});
    for (int peer = 0; peer < batch.size; peer++)
        balance += mark(batch.rank, peer, sent[peer]) - mark(peer, batch.rank, expected[peer]);
    am_tensor total = am_vector(&balance, 1, AM_U64);
    batch.add({.kind = AM_ALL_REDUCE,
               .op = AM_SUM,
               .in = total,
               .out = total,
               .label = "all_to_all's counts"});
    batch.then = [&balance, &in, &out, sent, expected](Batch &batch) {
        if (balance)
            return explain_counts(batch, sent, expected);
        batch.add({.kind = AM_EXCHANGE,
                   .in = in.view,
                   .out = out.view,
                   .send_counts = batch.keep(sent).data()});
    };
}

inline void all_to_all(Batch &batch, const Tensors &outputs, const Tensors &inputs)
{
    Flat &in = batch.flat(inputs, Flat::Read), &out = batch.flat(outputs, Flat::Written);
    exchange(batch, out, out.counts(batch.size), in, in.counts(batch.size));
}

inline Counts counts_of_rows(const Flat &flat, const at::Tensor &tensor, std::vector<int64_t> rows,
                             int ranks)
{
    int64_t length = tensor.dim() ? tensor.size(0) : 1;
    if (rows.empty())
        rows.assign(ranks, length / ranks);
    TORCH_CHECK(std::ssize(rows) == ranks && std::reduce(rows.begin(), rows.end()) == length &&
                    std::ranges::min(rows) >= 0,
                "the split [", rows, "] does not cut ", length, " rows among ", ranks, " ranks");
    Counts counts;
    for (int64_t count : rows)
        counts.push_back(flat.count_of(count ? tensor.numel() / length * count : 0));
    return counts;
}

inline void all_to_all(Batch &batch, const at::Tensor &output, const std::vector<int64_t> &rows_out,
                       const at::Tensor &input, const std::vector<int64_t> &rows_in)
{
    Flat &in = batch.flat(input, Flat::Read), &out = batch.flat(output, Flat::Written);
    exchange(batch, out, counts_of_rows(out, output, rows_out, batch.size), in,
             counts_of_rows(in, input, rows_in, batch.size));
}

} // namespace allmesh
