/* Running calls on a device instead of the host's memory. Sweeps do so if a program is linked with
 * a device, or with TEST_DEVICE=hidden on a test double of one. */
#pragma once

#include "support/contiguous_case.h"

struct test_device {
    am_device (*of_rank)(int rank); /* may be the CPU */
    char *(*allocate)(am_device device, size_t bytes);
    void (*release)(am_device device, char *memory, size_t bytes);
};

extern const struct test_device *test_device; /* or NULL */

/* Makes that the test device. Its memory faults when touched, and its copies wait for the fence.
 * Ranks take turns on two kinds of it, and the CPU. */
void hidden_device_register(void);
/* This thread's next copy but so many fails. */
void hidden_device_fail_after(int copies);

/* Runs at the start of each fence on this thread; NULL for nothing. */
void hidden_device_on_fence(void (*hook)(void));

/* A call whose tensors, with 32 bytes around them, have been copied to the rank's device. */
struct device_copy {
    am_call call;
    am_parts parts;
    const void **part_data;
    am_device device;
    int count;
    struct {
        char *host, *memory;
        size_t bytes, skew;
    } ranges[2];
};

/* Without a test device, the call stays as it is. Closing copies all back. */
const am_call *device_copy_open(struct device_copy *device_copy, int rank, const am_call *call);
void device_copy_close(struct device_copy *device_copy);

/* As check_spec, on the test device. */
void check_spec_on_device(am_comm *comm, const struct call_spec *spec);
