/* What sets the kinds of call apart. Validation and the algorithms go by these traits. */
#pragma once

#include "allmesh/call.h"

struct am__traits {
    const char *name;
    bool reduces;
    bool scans;     /* each rank gets the reduction of the lower ones */
    bool scatters;  /* each rank gets its own part of an input */
    bool gathers;   /* each rank's data has its own part of an output */
    bool from_root; /* only the root has an input */
    bool to_root;   /* only the root has an output */
};

static inline bool am__is_kind(am_kind kind)
{
    return kind >= AM_ALL_REDUCE && kind <= AM_EXCLUSIVE_SCAN;
}

/* Of an invalid kind: the name "invalid". Inline, so that the traits of a constant are constants.
 */
static inline const struct am__traits *am__traits_of(am_kind kind)
{
    static const struct am__traits traits[] = {
        {.name = "invalid"},
        [AM_ALL_REDUCE] = {"all_reduce", .reduces = true},
        [AM_REDUCE] = {"reduce", .reduces = true, .to_root = true},
        [AM_ALL_GATHER] = {"all_gather", .gathers = true},
        [AM_GATHER] = {"gather", .gathers = true, .to_root = true},
        [AM_REDUCE_SCATTER] = {"reduce_scatter", .reduces = true, .scatters = true},
        [AM_SCATTER] = {"scatter", .scatters = true, .from_root = true},
        [AM_ALL_TO_ALL] = {"all_to_all", .scatters = true, .gathers = true},
        [AM_BROADCAST] = {"broadcast", .from_root = true},
        [AM_BARRIER] = {.name = "barrier"},
        [AM_SEND] = {.name = "send"},
        [AM_RECV] = {.name = "recv"},
        [AM_EXCHANGE] = {"exchange", .scatters = true, .gathers = true},
        [AM_SCAN] = {"scan", .reduces = true, .scans = true},
        [AM_EXCLUSIVE_SCAN] = {"exclusive_scan", .reduces = true, .scans = true},
    };
    return &traits[am__is_kind(kind) ? kind : 0];
}

static inline bool am__is_message(am_kind kind)
{
    return kind == AM_SEND || kind == AM_RECV;
}
