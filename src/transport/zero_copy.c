#include "transport/zero_copy.h"

#include "os/thread.h"

/* All ranks of the communicator that allocated it have it mapped, and so those of its splits. */
static bool mapped_by_all(const struct am__link *link, const struct am__mapping *mapping)
{
    for (size_t i = 0; i < link->ancestor_count; i++)
        if (link->ancestors[i] == mapping->owner_comm)
            return true;
    return link->desc.range == mapping->owner_comm;
}

struct am__token am__export_buffer(struct am__link *link, const void *base, size_t bytes)
{
    struct am__token token = {0};
    if (link->always_copy || link->one_process)
        return link->always_copy ? token : (struct am__token){0, (uintptr_t)base};
    struct am__mapping *mapping = am__arena_find(link->arena, base);
    if (!mapping)
        return token;
    size_t within = (size_t)((const char *)base - mapping->base);
    if (bytes <= mapping->bytes - within && mapped_by_all(link, mapping))
        token = (struct am__token){mapping->range, mapping->offset + within};
    am__arena_unmap(link->arena, mapping);
    return token;
}

am_status am__attach_buffer(struct am__link *link, int owner, struct am__token token,
                            struct am__attachment *attachment)
{
    /* NOLINTNEXTLINE(*-int-to-ptr) */
    *attachment = (struct am__attachment){(const char *)(uintptr_t)token.address, NULL};
    if (!token.range)
        return AM_OK;
    if (am__arena_map(link->arena, token.range, link->desc.range, &attachment->held) != AM_OK)
        return am__fail(AM_ERR_ARGUMENT, "rank %d passed memory that has been freed", owner);
    attachment->base = attachment->held->base + (token.address - attachment->held->offset);
    return AM_OK;
}

void am__detach_buffer(struct am__link *link, struct am__attachment *attachment)
{
    if (attachment->held)
        am__arena_unmap(link->arena, attachment->held);
    *attachment = (struct am__attachment){0};
}

bool am__begin_read(struct am__link *link, uint64_t collective)
{
    if (!link->one_process)
        return true;
    /* seq_cst, here and in am__quiesce_readers: the owner sees us read, or we see it fail. */
    atomic_store(&link->members[link->rank].reading, true);
    if (atomic_load(&link->control->failed_from) > collective)
        return true;
    atomic_store(&link->members[link->rank].reading, false);
    return false;
}

bool am__end_read(struct am__link *link, uint64_t collective)
{
    if (link->one_process) {
        atomic_store_explicit(&link->members[link->rank].reading, false, memory_order_release);
        return true;
    }
    /* The reads come before the look at the flag, which an owner sets before it writes again. */
    atomic_thread_fence(memory_order_acquire);
    return atomic_load_explicit(&link->control->failed_from, memory_order_acquire) > collective;
}

void am__quiesce_readers(const struct am__link *link)
{
    /* Orders our sight of the failure before the loads below, and before the caller's writes. */
    atomic_thread_fence(memory_order_seq_cst);
    for (int rank = 0; link->one_process && rank < link->size; rank++)
        while (atomic_load(&link->members[rank].reading))
            am__yield();
}
