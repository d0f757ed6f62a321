/* NCCL is loaded at run time, so the module works without it, and shares a copy that is loaded. */
#pragma once

#include <nccl.h>

/* clang-format off */
#define NCCL_FUNCTIONS(X) \
    X(GetVersion) X(GetUniqueId) X(GetErrorString) \
    X(CommInitRankConfig) X(CommGetAsyncError) X(CommAbort) X(CommFinalize) X(CommDestroy) \
    X(GroupStart) X(GroupEnd) X(Send) X(Recv) X(Broadcast) X(AllReduce) X(Reduce)
/* clang-format on */

#define NCCL_POINTER(name) __typeof__(nccl##name) *name; /* NOLINT(bugprone-macro-parentheses) */
extern struct nccl {
    NCCL_FUNCTIONS(NCCL_POINTER)
} nccl;

/* Returns why it cannot be used, or NULL. */
const char *load_nccl(void);
