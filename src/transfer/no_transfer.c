/* Stands in for this folder in a build without xxHash, where no plan is valid. */
#include "allmesh/transfer.h"
#include "comm/comm.h"

static am_status built_out(void)
{
    return am__fail(AM_ERR_UNSUPPORTED,
                    "this build has no chunked broadcast (ALLMESH_TRANSFER is off)");
}

am_status am_plan_init(size_t elements, size_t width, size_t budget, am_plan *plan)
{
    (void)elements, (void)width, (void)budget, (void)plan;
    return built_out();
}

size_t am_plan_bytes(const am_plan *plan)
{
    (void)plan;
    return 0;
}

size_t am_plan_chunks(const am_plan *plan) __attribute__((alias("am_plan_bytes")));
size_t am_plan_largest_chunk(const am_plan *plan) __attribute__((alias("am_plan_bytes")));

am_status am_plan_store(const am_plan *plan, unsigned char stored[AM_PLAN_STORED_BYTES])
{
    (void)plan, (void)stored;
    return built_out();
}

am_status am_plan_load(const void *stored, size_t bytes, am_plan *plan)
{
    (void)stored, (void)bytes, (void)plan;
    return built_out();
}

am_status am_progress_store(const am_progress *progress, const am_plan *plan,
                            unsigned char stored[AM_PROGRESS_STORED_BYTES])
{
    (void)progress, (void)plan, (void)stored;
    return built_out();
}

am_status am_progress_load(const void *stored, size_t bytes, const am_plan *plan,
                           am_progress *progress)
{
    (void)stored, (void)bytes, (void)plan, (void)progress;
    return built_out();
}

am_status am_broadcast_range(am_comm *comm, const am_tensor *vector, am_range range, int root,
                             void *stream)
{
    (void)vector, (void)range, (void)root, (void)stream;
    AM__TRY(am__check_handle(comm));
    return am__record_error(comm, built_out());
}

am_status am_broadcast_chunked(am_comm *comm, const am_transfer *transfer)
{
    (void)transfer;
    AM__TRY(am__check_handle(comm));
    return am__record_error(comm, built_out());
}
