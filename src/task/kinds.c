#include "task/kinds.h"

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
};

const struct am__traits *am__traits_of(am_kind kind)
{
    return &traits[am__is_kind(kind) ? kind : 0];
}

const char *am_kind_name(am_kind kind)
{
    return am__traits_of(kind)->name;
}
