/* A test double of an accelerator. Its addresses are the host's with a high bit set. */
#include <stdlib.h>
#include <string.h>

#include "support/device.h"

#define HIDDEN ((uintptr_t)1 << 54)

enum { MOST_QUEUED = 8 };

static am_device_kind kinds[2];
static _Thread_local int copies_until_failure = -1, queued;
static _Thread_local void (*on_fence)(void);
static _Thread_local struct {
    am_device_runs runs;
    bool in;
} queue[MOST_QUEUED];

static char *toggle(void *address)
{
    return (char *)((uintptr_t)address ^ HIDDEN); /* NOLINT(performance-no-int-to-ptr) */
}

static const char *fence(void *context, int index, void *stream)
{
    (void)context, (void)index, (void)stream;
    if (on_fence && queued)
        on_fence();
    for (int i = 0; i < queued; i++) {
        const am_device_runs *runs = &queue[i].runs;
        for (size_t run = 0; run < runs->count; run++) {
            char *device = toggle(runs->device) + (ptrdiff_t)run * runs->pitch;
            char *host = (char *)runs->host + run * runs->bytes;
            memcpy(queue[i].in ? device : host, queue[i].in ? host : device, runs->bytes);
        }
    }
    queued = 0;
    return NULL;
}

static const char *enqueue(const am_device_runs *runs, bool in)
{
    CHECK(runs->bytes * runs->count <= 1 << 20);
    if (copies_until_failure >= 0 && copies_until_failure-- == 0)
        return "it is on fire";
    if (queued == MOST_QUEUED)
        fence(NULL, 0, NULL);
    queue[queued].runs = *runs;
    queue[queued++].in = in;
    return NULL;
}

static const char *copy_in(void *context, int index, void *stream, const am_device_runs *runs)
{
    (void)context, (void)index, (void)stream;
    return enqueue(runs, true);
}

static const char *copy_out(void *context, int index, void *stream, const am_device_runs *runs)
{
    (void)context, (void)index, (void)stream;
    return enqueue(runs, false);
}

static const char *describe_one(void *context, int index, am_device_info *info)
{
    (void)context;
    info->compute_units = 7;
    return index < 64 ? NULL : "there are only 64";
}

void hidden_device_fail_after(int copies)
{
    copies_until_failure = copies;
}

void hidden_device_on_fence(void (*hook)(void))
{
    on_fence = hook;
}

static am_device of_rank(int rank)
{
    return rank % 3 == 2 ? (am_device){AM_DEVICE_CPU, 0} : (am_device){kinds[rank % 3], rank};
}

static char *allocate_hidden(am_device device, size_t bytes)
{
    (void)device;
    return toggle(allocate(bytes));
}

static void release_hidden(am_device device, char *memory, size_t bytes)
{
    (void)device, (void)bytes;
    free(toggle(memory));
}

static const struct test_device hidden_device = {of_rank, allocate_hidden, release_hidden};

void hidden_device_register(void)
{
    am_driver driver = {sizeof driver, "hidden", NULL,         copy_in,
                        copy_out,      fence,    describe_one, NULL};
    CHECK_OK(am_driver_register(&driver, &kinds[0]));
    driver.describe = NULL;
    CHECK_OK(am_driver_register(&driver, &kinds[1]));
    test_device = &hidden_device;
}
