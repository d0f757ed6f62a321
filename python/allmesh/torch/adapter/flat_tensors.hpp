// Tensors as one vector of their elements, since Gloo compares counts and not shapes.
#pragma once

#include <ATen/ATen.h>
#include <ATen/MemoryOverlap.h>
#include <allmesh.h>

namespace allmesh
{

using Tensors = std::vector<at::Tensor>;

inline am_dtype dtype_of(at::ScalarType type)
{
    static const std::map<at::ScalarType, am_dtype> numbers = {{at::kHalf, AM_F16},
                                                               {at::kBFloat16, AM_BF16},
                                                               {at::kFloat, AM_F32},
                                                               {at::kDouble, AM_F64},
                                                               {at::kFloat8_e4m3fn, AM_F8_E4M3},
                                                               {at::kFloat8_e5m2, AM_F8_E5M2},
                                                               {at::kChar, AM_I8},
                                                               {at::kShort, AM_I16},
                                                               {at::kInt, AM_I32},
                                                               {at::kLong, AM_I64},
                                                               {at::kByte, AM_U8},
                                                               {at::kUInt16, AM_U16},
                                                               {at::kUInt32, AM_U32},
                                                               {at::kUInt64, AM_U64},
                                                               {at::kBool, AM_BOOL}};
    auto found = numbers.find(type);
    return found != numbers.end() ? found->second : AM_OPAQUE(c10::elementSize(type));
}

// Whether it is real numbers in the host's memory, side by side, whose address can be taken.
inline bool is_plain(const at::Tensor &tensor)
{
    return tensor.is_cpu() && tensor.layout() == at::kStrided && !tensor.is_nested() &&
           !tensor.is_complex() && !tensor.is_neg() && tensor.is_contiguous() &&
           !tensor.key_set().has(c10::DispatchKey::Python) && tensor.has_storage() &&
           tensor.storage().data();
}

// It is the tensors' own memory if they lie one after another, and otherwise a copy. A complex
// number counts as two elements.
class Flat
{
  public:
    enum Use { Read, Written, Both };

    am_tensor view = {};

    Flat(at::TensorList tensors, Use use) : tensors(tensors.begin(), tensors.end()), use(use)
    {
        TORCH_CHECK(!tensors.empty(), "a list of tensors is empty");
        const at::Tensor &first = tensors[0];
        for (const at::Tensor &tensor : tensors) {
            TORCH_CHECK(tensor.layout() == at::kStrided && !tensor.is_nested(),
                        "only dense tensors work here, and sparse COO ones in all_reduce");
            TORCH_CHECK(tensor.dtype() == first.dtype() && tensor.device() == first.device(),
                        "a list mixes ", first.toString(), " with ", tensor.toString());
            if (use == Written && tensor.numel()) // or writing back would fail, after the call
                at::assert_no_internal_overlap(tensor);
            elements += tensor.numel();
            storages.push_back(tensor.storage());
        }
        TORCH_CHECK(first.is_cpu() || first.is_cuda(), "a tensor is on ", first.device());
        view = am_vector(nullptr, count_of(elements),
                         dtype_of(c10::toRealValueType(first.scalar_type())));
        if (first.is_cuda())
            view.device = {AM_DEVICE_CUDA, first.device().index()};
        if (!look_directly())
            stage();
    }

    size_t count_of(int64_t numbers) const
    {
        return static_cast<size_t>(numbers) * (tensors[0].is_complex() ? 2 : 1);
    }

    // Each tensor's, which must be one for each rank.
    std::vector<size_t> counts(int ranks) const
    {
        TORCH_CHECK(std::ssize(tensors) == ranks, "a list has ", tensors.size(), " tensors for ",
                    ranks, " ranks");
        std::vector<size_t> counts;
        for (const at::Tensor &tensor : tensors)
            counts.push_back(count_of(tensor.numel()));
        return counts;
    }

    // Whether it is in place as the part of `whole` from an element on.
    bool lies_in(const Flat &whole, size_t start) const
    {
        return !view.strides[0] && !whole.view.strides[0] &&
               begin() == whole.begin() + start * am_dtype_size(view.dtype);
    }

    void move_away_from(const Flat &other)
    {
        if (begin() < other.end() && other.begin() < end())
            stage();
    }

    bool must_fill() const
    {
        return copy.defined() && use != Written && !filled;
    }

    bool must_write_back() const
    {
        return copy.defined() && use != Read;
    }

    void fill()
    {
        if (must_fill())
            each_piece(
                [](const at::Tensor &tensor, const at::Tensor &piece) { piece.copy_(tensor); });
        filled = true;
    }

    void write_back() const
    {
        if (!must_write_back())
            return;
        each_piece([&](at::Tensor tensor, at::Tensor piece) {
            // Elements that were one before a reduction in place are equal after it.
            for (int64_t d = 0; d < tensor.dim() && use == Both; d++) {
                if (tensor.stride(d) == 0 && tensor.size(d) > 1) {
                    tensor = tensor.narrow(d, 0, 1);
                    piece = piece.narrow(d, 0, 1);
                }
            }
            tensor.copy_(piece);
        });
    }

  private:
    const c10::SmallVector<at::Tensor, 1> tensors;
    Use use;
    int64_t elements = 0;
    at::Tensor copy;
    bool filled = false;
    c10::SmallVector<c10::Storage, 1> storages; // as a tensor's `data` may be replaced meanwhile

    uintptr_t begin() const
    {
        return reinterpret_cast<uintptr_t>(view.data);
    }

    uintptr_t end() const
    {
        return begin() + am_tensor_bytes(&view) * std::max<size_t>(view.strides[0], 1);
    }

    bool look_directly()
    {
        const char *next = nullptr;
        for (const at::Tensor &tensor : tensors) {
            if (!tensor.numel())
                continue;
            if (tensor.is_conj() || tensor.is_neg())
                return false;
            bool stepped = tensors.size() == 1 && tensor.dim() == 1 && tensor.stride(0) > 1 &&
                           !tensor.is_complex();
            if (!(stepped || tensor.is_contiguous()) || (next && next != tensor.data_ptr()))
                return false;
            view.data = next ? view.data : tensor.data_ptr();
            view.strides[0] = stepped ? tensor.stride(0) : 0;
            next = static_cast<char *>(tensor.data_ptr()) + tensor.nbytes();
        }
        return true;
    }

    void stage()
    {
        copy = at::empty({elements}, tensors[0].options());
        view.data = copy.data_ptr();
        view.strides[0] = 0;
    }

    void each_piece(const auto &visit) const
    {
        int64_t start = 0;
        for (const at::Tensor &tensor : tensors) {
            visit(tensor, copy.narrow(0, start, tensor.numel()).view(tensor.sizes()));
            start += tensor.numel();
        }
    }
};

} // namespace allmesh
