// PyTorch's collectives in the library's calls. An exception before the first call is a bad
// argument, and a later one aborts the communicator: see CCalls.
#pragma once

#include <numeric>

#include "c_calls.hpp"
#include "flat_tensors.hpp"

namespace allmesh
{

using Tensors = std::vector<at::Tensor>;
using Counts = std::vector<size_t>;

template <class Item> const Item &only(const std::vector<Item> &list)
{
    TORCH_CHECK(list.size() == 1, "a rank passes one tensor, or one list, not ", list.size());
    return list[0];
}

inline void broadcast(CCalls &calls, const at::Tensor &tensor, int root)
{
    Flat data(tensor, calls.rank == root ? Flat::Read : Flat::Written);
    calls.run({.kind = AM_BROADCAST, .in = data.view, .out = data.view, .root = root});
    if (calls.rank != root)
        data.write_back();
}

inline void reduce(CCalls &calls, am_kind kind, at::TensorList tensors, const c10d::ReduceOp &op,
                   int root = 0)
{
    Flat data(tensors, Flat::Both);
    am_call call = reduction(kind, op, tensors[0]);
    call.in = call.out = data.view;
    call.root = root;
    calls.run(call);
    if (kind == AM_ALL_REDUCE || calls.rank == root)
        data.write_back();
}

// One call for each run of one type.
inline void all_reduce_together(CCalls &calls, at::TensorList tensors, const c10d::ReduceOp &op)
{
    for (size_t start = 0, end = 0; start < tensors.size(); start = end) {
        while (end < tensors.size() && tensors[end].dtype() == tensors[start].dtype())
            end++;
        calls.begin_part();
        reduce(calls, AM_ALL_REDUCE, tensors.slice(start, end - start), op);
    }
}

// Between this rank's share and the whole, which is one tensor of equal shares, or a list of any.
// The whole is empty on a rank that has none.
inline void run_with_shares(CCalls &calls, am_call call, at::TensorList share_tensors,
                            at::TensorList whole_tensors, bool is_list)
{
    bool gathers = call.kind == AM_ALL_GATHER || call.kind == AM_GATHER;
    Flat share(share_tensors, gathers ? Flat::Read : Flat::Written);
    std::optional<Flat> whole;
    Counts counts;
    if (!whole_tensors.empty()) {
        whole.emplace(whole_tensors, gathers ? Flat::Written : Flat::Read);
        counts = is_list ? whole->counts(calls.size) : Counts(calls.size, share.view.shape[0]);
        TORCH_CHECK(is_list || whole->view.shape[0] == counts[0] * counts.size(), "the ",
                    gathers ? "output" : "input", " has ", whole->view.shape[0], " elements, not ",
                    calls.size, " times ", counts[0]);
        if (!share.lies_in(*whole, std::reduce(&counts[0], &counts[calls.rank])))
            share.move_away_from(*whole);
        (gathers ? call.out : call.in) = whole->view;
        call.split.counts = counts.data();
    }
    (gathers ? call.in : call.out) = share.view;
    calls.run(call);
    if (!gathers)
        share.write_back();
    else if (whole)
        whole->write_back();
}

// A receiver alone would know that it got less than it expected. So first all ranks add up a mark
// for each count that they send, and take off one for each that they expect.
inline void compare_counts(CCalls &calls, const Counts &sent, const Counts &expected)
{
    auto mark = [](size_t from, size_t to, size_t count) {
        return c10::twang_mix64(c10::twang_mix64(from * AM_MAX_RANKS + to) + count);
    };
    size_t ranks = sent.size(), own = calls.rank;
    uint64_t balance = 0;
    for (size_t peer = 0; peer < ranks; peer++)
        balance += mark(own, peer, sent[peer]) - mark(peer, own, expected[peer]);
    am_tensor total = am_vector(&balance, 1, AM_U64);
    calls.run({.kind = AM_ALL_REDUCE,
               .op = AM_SUM,
               .in = total,
               .out = total,
               .label = "all_to_all's counts"});
    if (!balance)
        return;

    Counts row = sent, table(2 * ranks * ranks);
    row.insert(row.end(), expected.begin(), expected.end());
    calls.run({.kind = AM_ALL_GATHER,
               .in = am_vector(row.data(), row.size(), AM_U64),
               .out = am_vector(table.data(), table.size(), AM_U64)});
    for (size_t from = 0; from < ranks; from++)
        for (size_t to = 0; to < ranks; to++)
            if (size_t is = table[2 * from * ranks + to], due = table[(2 * to + 1) * ranks + from];
                is != due)
                calls.fail_on_all_ranks(c10::str("all_to_all: rank ", from, " sends ", is,
                                                 " elements to rank ", to, ", which expects ",
                                                 due));
    calls.fail_on_all_ranks("all_to_all: ranks disagree about the call");
}

inline void exchange(CCalls &calls, Flat &out, const Counts &expected, Flat &in, const Counts &sent)
{
    in.move_away_from(out);
    compare_counts(calls, sent, expected);
    calls.run({.kind = AM_EXCHANGE, .in = in.view, .out = out.view, .send_counts = sent.data()});
    out.write_back();
}

inline void all_to_all(CCalls &calls, const Tensors &outputs, const Tensors &inputs)
{
    Flat in(inputs, Flat::Read), out(outputs, Flat::Written);
    exchange(calls, out, out.counts(calls.size), in, in.counts(calls.size));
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

inline void all_to_all(CCalls &calls, const at::Tensor &output,
                       const std::vector<int64_t> &rows_out, const at::Tensor &input,
                       const std::vector<int64_t> &rows_in)
{
    Flat in(input, Flat::Read), out(output, Flat::Written);
    exchange(calls, out, counts_of_rows(out, output, rows_out, calls.size), in,
             counts_of_rows(in, input, rows_in, calls.size));
}

} // namespace allmesh
