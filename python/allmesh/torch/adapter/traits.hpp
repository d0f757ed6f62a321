// What the settings and the backend's name decide for a process group, and for those split from it.
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "c_calls.hpp"

namespace allmesh
{

struct Traits {
    std::string name;      // "allmesh", or "gloo" if it stands in for that
    std::string interface; // or "" for the library's choice
    bool passes_nan;       // in MIN and MAX
    bool has_timeout_setting;

    // PyTorch always gives a timeout, so its default is taken for none. 0 is the library's own.
    double seconds_of(std::chrono::milliseconds timeout) const
    {
        return has_timeout_setting && timeout == kBackendDefaultTimeout ? 0 : to_seconds(timeout);
    }

    am_op adapt(am_op op) const
    {
        return !passes_nan ? op : op == AM_MIN ? AM_MINIMUM : op == AM_MAX ? AM_MAXIMUM : op;
    }
};

} // namespace allmesh
