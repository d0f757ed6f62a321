// Names a process group's ranks in the adapter's own errors, as the library does in its.
#pragma once

#include <c10/util/StringUtil.h>

#include <vector>

namespace allmesh
{

struct RankNames {
    std::vector<int> in_job; // empty for the whole job
    std::string group;

    std::string operator()(size_t rank) const
    {
        if (rank >= in_job.size() || std::cmp_equal(in_job[rank], rank))
            return c10::str("rank ", rank);
        return c10::str("rank ", in_job[rank], " (rank ", rank, " of ",
                        group.empty() ? "this group" : c10::str("group \"", group, "\""), ")");
    }
};

} // namespace allmesh
