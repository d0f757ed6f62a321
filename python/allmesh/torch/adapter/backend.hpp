// PyTorch's interface for backends. Methods without `override` exist only in some of its versions.
#pragma once

#include <iomanip>

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/utils/pybind.h>

#include "bootstrap.hpp"
#include "coalesced.hpp"
#include "message.hpp"
#include "sparse.hpp"

namespace allmesh
{

class Backend : public c10d::Backend
{
    using Work = c10::intrusive_ptr<c10d::Work>;
    using Lists = std::vector<Tensors>;
    using Type = c10d::OpType;
    using Store = c10::intrusive_ptr<c10d::Store>;
    using Milliseconds = std::chrono::milliseconds;

  public:
    // One that is reconfigurable has no ranks until it is told of them.
    Backend(const Store &store, int rank, int size, Milliseconds timeout, const Traits &traits,
            const Lineage &lineage, bool reconfigurable = false)
        : c10d::Backend(rank, size), traits(traits),
          options(c10::make_intrusive<Options>(traits.name, timeout)),
          seconds(traits.seconds_of(timeout))
    {
        if (reconfigurable)
            reconfiguration = {store, c10::str(std::setw(6), rank, ":", draw_nonce())};
        else
            group = StoreBootstrap(*store, rank, size, timeout).join(traits, lineage);
        init();
    }

    ~Backend() override
    {
        // Workers may need the GIL to end.
        std::optional<pybind11::gil_scoped_release> unlocked;
        if (Py_IsInitialized() && PyGILState_Check())
            unlocked.emplace();
        if (group)
            group->close(Group::grace);
    }

    const std::string getBackendName() const override
    {
        return traits.name;
    }
    uint64_t getSequenceNumberForGroup() override
    {
        return issued;
    }
    void setSequenceNumberForGroup() override
    {
    }
    c10::intrusive_ptr<Options> getBackendOptions()
    {
        return options;
    }
    bool supportsSplitting() const override
    {
        return true;
    }

    void setTimeout(Milliseconds timeout)
    {
        options->timeout = timeout;
        seconds = traits.seconds_of(timeout);
    }

    // NULL until a reconfigurable one has ranks.
    std::shared_ptr<Group> current_group() const
    {
        return group;
    }

    // Ends the layer that is open, if any, and unless the name is empty begins another.
    void switch_layer(const std::string &name, int64_t index)
    {
        TORCH_CHECK(group, "the process group has no ranks");
        group->handle.use([&](am_comm *comm) {
            am_layer_end(comm, 0); // which is refused if there is none
            if (!name.empty())
                am_layer_begin(comm, name.c_str(), index, 0); // another thread may have been first
        });
    }

    void abort()
    {
        if (group)
            group->handle.abort("its process group was aborted");
    }
    void shutdown()
    {
        if (group)
            group->close(to_seconds(options->timeout));
    }

    c10::intrusive_ptr<c10d::Backend> split(const Store &store, const std::vector<int> &ranks,
                                            const c10::intrusive_ptr<Options> &given)
    {
        auto own = std::ranges::find(ranks, rank_);
        if (own == ranks.end())
            return {};
        auto part =
            c10::make_intrusive<Backend>(store, own - ranks.begin(), ranks.size(), given->timeout,
                                         traits, Lineage{group, ranks, description_of(*given)});
#ifdef C10D_BACKEND_HAS_RECONFIGURE // which came after these fields
        const std::vector<uint64_t> &in_job = options->global_ranks_in_group;
        for (int rank : ranks)
            part->options->global_ranks_in_group.push_back(in_job.empty() ? rank : in_job.at(rank));
        part->options->group_name = given->group_name;
#endif
        return part;
    }

#ifdef C10D_BACKEND_HAS_RECONFIGURE
    bool supportsReconfigure() const override
    {
        return reconfiguration.store.defined();
    }

    c10d::ReconfigureHandle get_reconfigure_handle() const override
    {
        TORCH_CHECK(supportsReconfigure(), "the process group was made without enable_reconfigure");
        return reconfiguration.handle;
    }

    // Unordered handles keep the order of the ranks that they were made with.
    Work reconfigure(const c10d::ReconfigureOptions &given) override
    {
        auto handles = std::visit(
            [](const auto &all) { return std::vector<std::string>(all.begin(), all.end()); },
            given.handles);
        if (!std::holds_alternative<std::vector<std::string>>(given.handles))
            std::ranges::sort(handles);
        auto own = std::ranges::find(handles, get_reconfigure_handle());
        TORCH_CHECK(std::ranges::count(handles, reconfiguration.handle) == 1,
                    "this rank's handle must be among those given, once");
        if (group)
            std::exchange(group, nullptr)->close(0);
        int rank = own - handles.begin(), size = handles.size();
        c10d::PrefixStore store(c10::str("reconfigure/", given.uuid), reconfiguration.store);
        StoreBootstrap bootstrap(store, rank, size, given.timeout.value_or(options->timeout));
        group = bootstrap.join(traits);
        rank_ = rank;
        size_ = size;
        return barrier({});
    }
#endif

    void startCoalescing() override
    {
        std::thread::id nobody;
        TORCH_CHECK(coalescer.compare_exchange_strong(nobody, std::this_thread::get_id()),
                    "calls are being coalesced already");
        coalesced = c10::make_intrusive<Coalesced>(rank_);
    }

    Work endCoalescing() override
    {
        TORCH_CHECK(coalescer == std::this_thread::get_id(), "this thread is coalescing no calls");
        Work work = std::exchange(coalesced, {});
        coalescer = std::thread::id();
        return work;
    }

    Work broadcast(Tensors &tensors, const c10d::BroadcastOptions &given) override
    {
        return next().issue(
            AM_BROADCAST, Type::BROADCAST, given, tensors, tensors, [=](Batch &batch) {
                allmesh::broadcast(batch, tensors, given.rootRank, given.rootTensor);
            });
    }

    Work allreduce(Tensors &tensors, const c10d::AllreduceOptions &given) override
    {
        if (all_reduce_directly(tensors, given))
            return nullptr;
        return next().issue(AM_ALL_REDUCE, Type::ALLREDUCE, given, tensors, tensors,
                            [tensors, op = given.reduceOp, owner = group.get()](Batch &batch) {
                                if (tensors.size() > 1)
                                    all_reduce_several(batch, tensors, op, owner->traits);
                                else if (only(tensors).is_sparse())
                                    all_reduce_sparse(batch, tensors[0], op);
                                else
                                    allmesh::reduce(batch, AM_ALL_REDUCE, tensors, op);
                            });
    }

    Work allreduce_sparse(Tensors &tensors, const c10d::AllreduceOptions &given) override
    {
        return allreduce(tensors, given);
    }

    Work allreduce_coalesced(Tensors &tensors,
                             const c10d::AllreduceCoalescedOptions &given) override
    {
        return next().issue(
            AM_ALL_REDUCE, Type::ALLREDUCE_COALESCED, given, tensors, tensors,
            [=](Batch &batch) { all_reduce_together(batch, tensors, given.reduceOp); });
    }

    Work reduce(Tensors &tensors, const c10d::ReduceOptions &given) override
    {
        return next().issue(AM_REDUCE, Type::REDUCE, given, tensors, tensors, [=](Batch &batch) {
            allmesh::reduce(batch, AM_REDUCE, only(tensors), given.reduceOp, given.rootRank);
        });
    }

    Work allgather(Lists &outputs, Tensors &inputs, const c10d::AllgatherOptions &given) override
    {
        return next().issue(
            AM_ALL_GATHER, Type::ALLGATHER, given, inputs, joined(outputs), [=](Batch &batch) {
                // With several inputs, each list gets all inputs of all ranks.
                TORCH_CHECK(!inputs.empty() && outputs.size() == inputs.size(), "there are ",
                            outputs.size(), " lists of outputs for ", inputs.size(), " inputs");
                for (const Tensors &list : outputs)
                    add_with_shares(batch, {.kind = AM_ALL_GATHER}, inputs, list,
                                    inputs.size() == 1);
            });
    }

    Work _allgather_base(at::Tensor &output, at::Tensor &input,
                         const c10d::AllgatherOptions &given) override
    {
        return next().issue(
            AM_ALL_GATHER, Type::_ALLGATHER_BASE, given, {input}, {output}, [=](Batch &batch) {
                add_with_shares(batch, {.kind = AM_ALL_GATHER}, input, output, false);
            });
    }

    Work allgather_into_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                         const c10d::AllgatherOptions &given) override
    {
        return next().issue(
            AM_ALL_GATHER, Type::_ALLGATHER_BASE, given, inputs, outputs, [=](Batch &batch) {
                for (size_t i = 0; i < pairs(outputs, inputs); i++)
                    add_with_shares(batch, {.kind = AM_ALL_GATHER}, inputs[i], outputs[i], false);
            });
    }

    Work allgather_coalesced(Lists &outputs, Tensors &inputs,
                             const c10d::AllgatherOptions &given) override
    {
        return next().issue(AM_ALL_GATHER, Type::ALLGATHER_COALESCED, given, inputs,
                            joined(outputs), [=](Batch &batch) {
                                for (const Tensors &list : outputs)
                                    for (size_t i = 0; i < pairs(list, inputs); i++)
                                        TORCH_CHECK(list[i].numel() == inputs[i].numel(), "output ",
                                                    i, " differs in size from its input");
                                add_with_shares(batch, {.kind = AM_ALL_GATHER}, inputs,
                                                joined(outputs), false);
                            });
    }

    Work gather(Lists &outputs, Tensors &inputs, const c10d::GatherOptions &given) override
    {
        return next().issue(
            AM_GATHER, Type::GATHER, given, inputs, joined(outputs), [=](Batch &batch) {
                add_with_shares(batch, rooted(AM_GATHER, given), only(inputs),
                                batch.rank == given.rootRank ? only(outputs) : Tensors(), true);
            });
    }

    Work gather_single(at::Tensor &output, at::Tensor &input, const c10d::GatherOptions &given)
    {
        size_t outputs = rank_ == given.rootRank;
        return next().issue(AM_GATHER, Type::GATHER, given, {input}, Tensors(outputs, output),
                            [=](Batch &batch) {
                                add_with_shares(batch, rooted(AM_GATHER, given), input,
                                                at::TensorList(&output, outputs), false);
                            });
    }

    Work scatter(Tensors &outputs, Lists &inputs, const c10d::ScatterOptions &given) override
    {
        return next().issue(
            AM_SCATTER, Type::SCATTER, given, joined(inputs), outputs, [=](Batch &batch) {
                add_with_shares(batch, rooted(AM_SCATTER, given), only(outputs),
                                batch.rank == given.rootRank ? only(inputs) : Tensors(), true);
            });
    }

    Work reduce_scatter(Tensors &outputs, Lists &inputs,
                        const c10d::ReduceScatterOptions &given) override
    {
        return next().issue(
            AM_REDUCE_SCATTER, Type::REDUCE_SCATTER, given, joined(inputs), outputs,
            [=](Batch &batch) {
                add_with_shares(batch, reduction(AM_REDUCE_SCATTER, given.reduceOp, only(outputs)),
                                outputs, only(inputs), true);
            });
    }

    Work _reduce_scatter_base(at::Tensor &output, at::Tensor &input,
                              const c10d::ReduceScatterOptions &given) override
    {
        return next().issue(AM_REDUCE_SCATTER, Type::_REDUCE_SCATTER_BASE, given, {input}, {output},
                            [=](Batch &batch) {
                                add_with_shares(batch,
                                                reduction(AM_REDUCE_SCATTER, given.reduceOp, input),
                                                output, input, false);
                            });
    }

    Work reduce_scatter_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                         const c10d::ReduceScatterOptions &given) override
    {
        return next().issue(
            AM_REDUCE_SCATTER, Type::_REDUCE_SCATTER_BASE, given, inputs, outputs,
            [=](Batch &batch) {
                for (size_t i = 0; i < pairs(outputs, inputs); i++)
                    add_with_shares(batch, reduction(AM_REDUCE_SCATTER, given.reduceOp, inputs[i]),
                                    outputs[i], inputs[i], false);
            });
    }

    Work alltoall_base(at::Tensor &output, at::Tensor &input, std::vector<int64_t> &rows_out,
                       std::vector<int64_t> &rows_in, const c10d::AllToAllOptions &given) override
    {
        return next().issue(
            AM_ALL_TO_ALL, Type::ALLTOALL_BASE, given, {input}, {output},
            [=](Batch &batch) { all_to_all(batch, output, rows_out, input, rows_in); });
    }

    Work alltoall(Tensors &outputs, Tensors &inputs, const c10d::AllToAllOptions &given) override
    {
        return next().issue(AM_ALL_TO_ALL, Type::ALLTOALL, given, inputs, outputs,
                            [=](Batch &batch) { all_to_all(batch, outputs, inputs); });
    }

    Work barrier(const c10d::BarrierOptions &given) override
    {
        return next().issue(AM_BARRIER, Type::BARRIER, given, {}, {},
                            [](Batch &batch) { batch.add({.kind = AM_BARRIER}); });
    }

    // Every barrier names the ranks that it waits for in vain.
    void monitoredBarrier(const c10d::BarrierOptions &given, bool) override
    {
        if (Work work = barrier(given))
            work->wait();
    }

    Work send(Tensors &tensors, int peer, int tag) override
    {
        return post(AM_SEND, Type::SEND, tensors, peer, tag);
    }

    Work recv(Tensors &tensors, int peer, int tag) override
    {
        return post(AM_RECV, Type::RECV, tensors, peer, tag);
    }

    Work recvAnysource(Tensors &tensors, int tag) override
    {
        return post(AM_RECV, Type::RECVANYSOURCE, tensors, AM_ANY_SOURCE, tag);
    }

  private:
    const Traits traits;
    std::shared_ptr<Group> group; // changes only in reconfigure, which overlaps no other call
    const c10::intrusive_ptr<Options> options;
    std::atomic<double> seconds;
    std::atomic<uint64_t> issued = 0;
    struct {
        Store store;
        std::string handle;
    } reconfiguration;
    std::atomic<std::thread::id> coalescer;
    c10::intrusive_ptr<Coalesced> coalesced; // only that thread touches it

    static std::string description_of(const auto &given)
    {
        if constexpr (requires { given.group_desc; })
            return given.group_desc;
        return "";
    }

    static Tensors joined(const Lists &lists)
    {
        Tensors all;
        for (const Tensors &list : lists)
            all.insert(all.end(), list.begin(), list.end());
        return all;
    }

    static am_call rooted(am_kind kind, const auto &given)
    {
        return {.kind = kind, .root = static_cast<int>(given.rootRank)};
    }

    static size_t pairs(const Tensors &outputs, const Tensors &inputs)
    {
        TORCH_CHECK(outputs.size() == inputs.size(), "there are ", outputs.size(), " outputs for ",
                    inputs.size(), " inputs");
        return inputs.size();
    }

    uint64_t count_issue()
    {
        TORCH_CHECK(group, "the process group must be reconfigured before it is used");
        group->handle.refuse_if_inherited();
        return ++issued;
    }

    // Newer versions take no Work for a blocking call, which spares Python wrapping it and waiting.
    // But a program for Gloo may count on one.
    bool returns_work(bool in_background) const
    {
        return in_background || !BLOCKING_CALLS_NEED_NO_WORK || traits.name == "gloo";
    }

    static bool is_async(const auto &given)
    {
        if constexpr (requires { given.asyncOp; })
            return given.asyncOp;
        return true;
    }

    double timeout_of(const auto &given) const
    {
        return given.timeout == c10d::kUnsetTimeout ? seconds.load()
                                                    : traits.seconds_of(given.timeout);
    }

    // For the commonest call, whose Work would take most of this backend's time.
    bool all_reduce_directly(const Tensors &tensors, const c10d::AllreduceOptions &given)
    {
        if (returns_work(is_async(given)) || at::hasCallbacks() || !group ||
            group->handle.is_inherited() || coalescer != std::thread::id() || tensors.size() != 1 ||
            !is_plain(tensors[0]) || given.reduceOp.op_ != c10d::ReduceOp::SUM)
            return false;
        const at::Tensor &tensor = tensors[0];
        const c10::Storage kept = tensor.storage(); // as its `data` may be replaced meanwhile
        am_tensor data =
            am_vector(tensor.data_ptr(), tensor.numel(), dtype_of(tensor.scalar_type()));
        Foreground foreground;
        if (!group->run_directly({.struct_size = sizeof(am_call),
                                  .kind = AM_ALL_REDUCE,
                                  .op = AM_SUM,
                                  .in = data,
                                  .out = data,
                                  .timeout = timeout_of(given)}))
            return false;
        issued++;
        return true;
    }

    void add(const c10::intrusive_ptr<allmesh::Work> &work, uint64_t number)
    {
        work->number = number;
        if (coalescer == std::this_thread::get_id())
            coalesced->parts.push_back(work);
        group->add(work);
    }

    // This rank's next collective. Unless the group gets it, the group is aborted, as the
    // other ranks would match a later one instead. In `next().issue(...)` that covers the arguments
    // too.
    struct Next {
        Backend &backend;
        uint64_t number;
        bool added = false;

        ~Next()
        {
            if (!added)
                backend.group->handle.abort("an exception kept it from starting a collective");
        }

        Work issue(am_kind kind, Type type, const auto &given, const Tensors &inputs,
                   Tensors outputs, std::function<void(Batch &)> plan)
        {
            auto collective = c10::make_intrusive<allmesh::Work>(
                backend.group, kind, type, inputs, std::move(outputs), backend.timeout_of(given));
            collective->batch.then = std::move(plan);
            bool in_background = is_async(given);
            if (collective->stream)
                collective->choose_stream(inputs, in_background);
            if (kind == AM_BARRIER)
                backend.group->await_gpu();
            backend.add(collective, number);
            added = true;
            if (in_background)
                collective->start();
            else
                collective->run();
            return backend.returns_work(in_background) ? collective : nullptr;
        }
    };

    Next next()
    {
        return {*this, count_issue()};
    }

    Work post(am_kind kind, Type type, const Tensors &tensors, int peer, int tag)
    {
        uint64_t number = count_issue();
        try {
            TORCH_CHECK(peer >= 0 || type != Type::RECV, "there is no rank ", peer);
            only(tensors);
            auto message =
                c10::make_intrusive<Message>(group, kind, type, tensors, peer, tag, seconds.load());
            add(message, number);
            message->advance({});
            return message;
        } catch (...) {
            // If it were just dropped, its peer would match the next instead.
            group->handle.abort(current_error());
            throw;
        }
    }
};

} // namespace allmesh
