// Calling allmesh's C interface on behalf of PyTorch, with its failures as exceptions.
#pragma once

#include <allmesh.h>
#include <torch/csrc/distributed/c10d/Types.hpp>

namespace allmesh
{

[[noreturn]] inline void fail(const std::string &message)
{
    C10_THROW_ERROR(DistBackendError, "allmesh: " + message);
}

inline void check(am_status status)
{
    if (status != AM_OK)
        fail(am_error(nullptr));
}

// Without PyTorch's stack trace.
inline const char *message_of(const std::exception &error)
{
    auto *from_torch = dynamic_cast<const c10::Error *>(&error);
    return from_torch ? from_torch->msg().c_str() : error.what();
}

// Of the exception that is being handled.
inline const char *current_error()
{
    try {
        throw;
    } catch (const std::exception &error) {
        return message_of(error);
    } catch (...) {
        return "an unknown exception";
    }
}

// To PyTorch, a timeout of 0 is none.
inline double to_seconds(std::chrono::milliseconds timeout)
{
    return timeout.count() > 0 ? std::chrono::duration<double>(timeout).count() : AM_FOREVER;
}

inline am_call reduction(am_kind kind, const c10d::ReduceOp &op, const at::Tensor &tensor)
{
    using Op = c10d::ReduceOp;
    static const std::map<Op::RedOpType, am_op> ops = {
        {Op::SUM, AM_SUM}, {Op::AVG, AM_MEAN}, {Op::PRODUCT, AM_PROD},
        {Op::MIN, AM_MIN}, {Op::MAX, AM_MAX},  {Op::BAND, AM_AND},
        {Op::BOR, AM_OR},  {Op::BXOR, AM_XOR}, {Op::PREMUL_SUM, AM_SCALED_SUM}};
    TORCH_CHECK(ops.contains(op.op_), "there is no reduce operation ", int{op.op_});
    am_call call = {.kind = kind, .op = ops.at(op.op_)};
    TORCH_CHECK(!tensor.is_complex() || call.op == AM_SUM || call.op == AM_MEAN ||
                    call.op == AM_SCALED_SUM,
                "complex numbers have no ", am_op_name(call.op));
    if (call.op == AM_SCALED_SUM) {
        auto *factor = static_cast<c10d::NCCLPreMulSumSupplement *>(op.supplement_.get());
        TORCH_CHECK(factor, "PREMUL_SUM has no factor");
        call.factor = factor->tensor_factor.defined() ? factor->tensor_factor.item<double>()
                                                      : factor->double_factor;
    }
    return call;
}

} // namespace allmesh
