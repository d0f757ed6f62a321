// Sparse all-reduce: ranks agree on the union of their indices, and reduce its values densely. So
// the bits are those of a dense all-reduce.
#pragma once

#include "collectives.hpp"

namespace allmesh
{

// How many entries each rank has. Each rank's info is that, its sparse dimensions, and its shape.
inline std::vector<int64_t> count_entries(Batch &batch, const std::vector<int64_t> &infos)
{
    size_t length = infos.size() / batch.size;
    auto form = [&](size_t rank) {
        return c10::str(at::IntArrayRef(infos).slice(rank * length + 2, length - 2), " with ",
                        infos[rank * length + 1], " sparse dimensions");
    };
    std::vector<int64_t> entries;
    for (int rank = 0; rank < batch.size; rank++) {
        if (form(rank) != form(0))
            batch.fail_on_all_ranks(c10::str("all_reduce: ", batch.names(rank), " passed ",
                                             form(rank), ", ", batch.names(0), " ", form(0)));
        entries.push_back(infos[rank * length]);
    }
    return entries;
}

// Of `own`, which is `tensor` coalesced. The indices are those of all ranks, in their order.
inline void reduce_union(Batch &batch, const at::Tensor &tensor, const at::Tensor &own,
                         const at::Tensor &indices, at::IntArrayRef entries,
                         const c10d::ReduceOp &op)
{
    // Merging duplicates tells for each index of the union which own entry it is, from 1, or else
    // 0.
    at::TensorOptions integers = indices.options();
    at::Tensor numbers = at::zeros({indices.size(0)}, integers), values = own._values();
    numbers.split_with_sizes(entries)[batch.rank].copy_(at::arange(1, own._nnz() + 1, integers));
    at::Tensor merged =
        at::_sparse_coo_tensor_unsafe(indices.t(), numbers, own.sizes().slice(0, own.sparse_dim()),
                                      integers.layout(at::kSparse))
            .coalesce();
    std::vector<int64_t> one_entry = values.sizes().vec();
    one_entry[0] = 1;
    values = at::cat({values.new_zeros(one_entry), values}).index_select(0, merged._values());
    values = values.contiguous(); // a copy would be written back too late

    reduce(batch, AM_ALL_REDUCE, values, op);
    batch.then = [=](Batch &) {
        tensor.copy_(
            at::_sparse_coo_tensor_unsafe(merged._indices(), values, own.sizes(), own.options())
                ._coalesced_(true));
    };
}

inline void all_reduce_sparse(Batch &batch, const at::Tensor &tensor, const c10d::ReduceOp &op)
{
    at::Tensor own = tensor.coalesce();
    reduction(AM_ALL_REDUCE, op, own._values()); // refuses a bad operation before the first call
    auto &info = batch.keep(std::vector{own._nnz(), own.sparse_dim()});
    info.insert(info.end(), own.sizes().begin(), own.sizes().end());
    auto &infos = batch.keep(std::vector<int64_t>(info.size() * batch.size));
    batch.add({.kind = AM_ALL_GATHER,
               .in = am_vector(info.data(), info.size(), AM_I64),
               .out = am_vector(infos.data(), infos.size(), AM_I64),
               .label = "sparse all_reduce's shapes"});
    batch.then = [=, &infos](Batch &batch) {
        std::vector<int64_t> entries = count_entries(batch, infos);
        int64_t total = std::reduce(entries.begin(), entries.end());
        at::Tensor indices = at::empty({total, own.sparse_dim()}, own._indices().options());
        add_with_shares(batch, {.kind = AM_ALL_GATHER}, own._indices().t(),
                        indices.split_with_sizes(entries), true);
        batch.then = [=](Batch &batch) { reduce_union(batch, tensor, own, indices, entries, op); };
    };
}

} // namespace allmesh
