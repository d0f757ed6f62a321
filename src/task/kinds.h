/* What sets the kinds of call apart. Validation and the algorithms go by these traits. */
#pragma once

#include "allmesh/call.h"

struct am__traits {
    const char *name;
    bool reduces;
    bool scatters;  /* each rank gets its own part of an input */
    bool gathers;   /* each rank's data has its own part of an output */
    bool from_root; /* only the root has an input */
    bool to_root;   /* only the root has an output */
};

/* Of an invalid kind: the name "invalid". */
const struct am__traits *am__traits_of(am_kind kind);

static inline bool am__is_kind(am_kind kind)
{
    return kind >= AM_ALL_REDUCE && kind <= AM_EXCHANGE;
}

static inline bool am__is_message(am_kind kind)
{
    return kind == AM_SEND || kind == AM_RECV;
}
