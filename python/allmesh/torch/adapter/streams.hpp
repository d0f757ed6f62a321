// CUDA's streams through PyTorch's general interface, so that the adapter needs no CUDA to build.
#pragma once

#include <ATen/ATen.h>
#include <c10/core/Event.h>
#include <c10/core/impl/VirtualGuardImpl.h>

namespace allmesh
{

// None for tensors on the CPU.
inline std::optional<c10::Stream> current_stream(at::TensorList tensors)
{
    if (tensors.empty() || !tensors[0].is_cuda())
        return {};
    return c10::impl::VirtualGuardImpl(c10::kCUDA).getStream(tensors[0].device());
}

// Has `beside` follow the work that `stream` has so far. The allocator would otherwise reuse a
// freed tensor's memory as soon as `stream` is done with it.
inline void fork_stream(c10::Stream stream, c10::Stream beside,
                        std::initializer_list<at::TensorList> lists)
{
    c10::Event reached(c10::kCUDA);
    reached.record(stream);
    reached.block(beside);
    for (at::TensorList tensors : lists)
        for (const at::Tensor &tensor : tensors)
            if (tensor.device() == beside.device() && tensor.has_storage())
                c10::impl::VirtualGuardImpl(c10::kCUDA)
                    .recordDataPtrOnStream(tensor.storage().data_ptr(), beside);
}

template <class Stream> void *handle_of(const std::optional<Stream> &stream)
{
    if constexpr (requires { stream->native_handle(); })
        return stream ? stream->native_handle() : nullptr;
    TORCH_CHECK(!stream, "CUDA tensors need a later PyTorch, whose streams have native_handle");
    return nullptr;
}

} // namespace allmesh
