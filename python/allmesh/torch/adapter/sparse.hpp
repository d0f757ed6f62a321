// Sparse all-reduce: ranks agree on the union of their indices, and reduce its values densely. So
// the bits are those of a dense all-reduce.
#pragma once

#include "collectives.hpp"

namespace allmesh
{

// How many entries each rank has.
inline std::vector<int64_t> count_entries(Caller &caller, const at::Tensor &own)
{
    std::vector<int64_t> card = {own._nnz(), own.sparse_dim()};
    card.insert(card.end(), own.sizes().begin(), own.sizes().end());
    std::vector<int64_t> cards(card.size() * caller.size), entries;
    caller.run({.kind = AM_ALL_GATHER,
                .in = am_vector(card.data(), card.size(), AM_I64),
                .out = am_vector(cards.data(), cards.size(), AM_I64),
                .label = "sparse all_reduce's shapes"});
    auto form = [&](size_t rank) {
        return c10::str(at::IntArrayRef(&cards[rank * card.size()] + 2, own.dim()), " with ",
                        cards[rank * card.size() + 1], " sparse dimensions");
    };
    for (int rank = 0; rank < caller.size; rank++) {
        if (form(rank) != form(0))
            caller.fail_on_all_ranks(
                c10::str("all_reduce: rank ", rank, " passed ", form(rank), ", rank 0 ", form(0)));
        entries.push_back(cards[rank * card.size()]);
    }
    return entries;
}

inline void all_reduce_sparse(Caller &caller, const at::Tensor &tensor, const c10d::ReduceOp &op)
{
    at::AutoDispatchBelowADInplaceOrView unrecorded;
    at::Tensor own = tensor.coalesce(), values = own._values();
    reduction(AM_ALL_REDUCE, op, values); // refuses a bad operation before the first call
    std::vector<int64_t> entries = count_entries(caller, own);
    int64_t total = std::reduce(entries.begin(), entries.end());
    at::TensorOptions integers = own._indices().options();
    at::Tensor indices = at::empty({total, own.sparse_dim()}, integers);
    run_with_shares(caller, {.kind = AM_ALL_GATHER}, own._indices().t(),
                    indices.split_with_sizes(entries), true);

    // Merging duplicates tells for each index of the union which own entry it is, from 1, or else
    // 0.
    at::Tensor numbers = at::zeros({total}, integers);
    numbers.split_with_sizes(entries)[caller.rank].copy_(at::arange(1, own._nnz() + 1, integers));
    at::Tensor merged =
        at::_sparse_coo_tensor_unsafe(indices.t(), numbers, own.sizes().slice(0, own.sparse_dim()),
                                      integers.layout(at::kSparse))
            .coalesce();
    std::vector<int64_t> one_entry = values.sizes().vec();
    one_entry[0] = 1;
    values = at::cat({values.new_zeros(one_entry), values}).index_select(0, merged._values());

    reduce(caller, AM_ALL_REDUCE, values, op);
    tensor.copy_(
        at::_sparse_coo_tensor_unsafe(merged._indices(), values, own.sizes(), own.options())
            ._coalesced_(true));
}

} // namespace allmesh
