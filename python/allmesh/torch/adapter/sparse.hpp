// Sparse all-reduce: ranks agree on the union of their indices, and reduce its values densely. So
// the bits are those of a dense all-reduce.
#pragma once

#include "collectives.hpp"

namespace allmesh
{

// How many entries each rank has.
inline std::vector<int64_t> count_entries(CCalls &calls, const at::Tensor &own)
{
    std::vector<int64_t> info = {own._nnz(), own.sparse_dim()};
    info.insert(info.end(), own.sizes().begin(), own.sizes().end());
    std::vector<int64_t> infos(info.size() * calls.size), entries;
    calls.run({.kind = AM_ALL_GATHER,
               .in = am_vector(info.data(), info.size(), AM_I64),
               .out = am_vector(infos.data(), infos.size(), AM_I64),
               .label = "sparse all_reduce's shapes"});
    auto form = [&](size_t rank) {
        return c10::str(at::IntArrayRef(&infos[rank * info.size()] + 2, own.dim()), " with ",
                        infos[rank * info.size() + 1], " sparse dimensions");
    };
    for (int rank = 0; rank < calls.size; rank++) {
        if (form(rank) != form(0))
            calls.fail_on_all_ranks(
                c10::str("all_reduce: rank ", rank, " passed ", form(rank), ", rank 0 ", form(0)));
        entries.push_back(infos[rank * info.size()]);
    }
    return entries;
}

inline void all_reduce_sparse(CCalls &calls, const at::Tensor &tensor, const c10d::ReduceOp &op)
{
    at::AutoDispatchBelowADInplaceOrView unrecorded;
    at::Tensor own = tensor.coalesce(), values = own._values();
    reduction(AM_ALL_REDUCE, op, values); // refuses a bad operation before the first call
    std::vector<int64_t> entries = count_entries(calls, own);
    int64_t total = std::reduce(entries.begin(), entries.end());
    at::TensorOptions integers = own._indices().options();
    at::Tensor indices = at::empty({total, own.sparse_dim()}, integers);
    run_with_shares(calls, {.kind = AM_ALL_GATHER}, own._indices().t(),
                    indices.split_with_sizes(entries), true);

    // Merging duplicates tells for each index of the union which own entry it is, from 1, or else
    // 0.
    at::Tensor numbers = at::zeros({total}, integers);
    numbers.split_with_sizes(entries)[calls.rank].copy_(at::arange(1, own._nnz() + 1, integers));
    at::Tensor merged =
        at::_sparse_coo_tensor_unsafe(indices.t(), numbers, own.sizes().slice(0, own.sparse_dim()),
                                      integers.layout(at::kSparse))
            .coalesce();
    std::vector<int64_t> one_entry = values.sizes().vec();
    one_entry[0] = 1;
    values = at::cat({values.new_zeros(one_entry), values}).index_select(0, merged._values());

    reduce(calls, AM_ALL_REDUCE, values, op);
    tensor.copy_(
        at::_sparse_coo_tensor_unsafe(merged._indices(), values, own.sizes(), own.options())
            ._coalesced_(true));
}

} // namespace allmesh
