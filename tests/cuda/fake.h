/* What a test can ask of the test doubles of CUDA and NCCL. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* This process's next call but so many fails; none does if that is negative. */
void fake_fail_after(int calls);

/* In this process, so far:
 *   "launches", "own launches"  kernels and copies put on streams: by all threads, and by this one
 *   "unfinished reductions"     kernels of that kind, if no graph holds any
 *   "events"                    that have been created
 *   "contexts"                  GPUs on which it has one
 *   "ncclAllGather" and so on   calls of that function
 *   "threads", "listeners"      that NCCL has started for calls, and has left waiting for ranks */
long fake_count(const char *what);

#ifdef __cplusplus
}
#endif
