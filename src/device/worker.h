/* A thread that puts errands on a device one after another, and then watches over them. Only it
 * calls NCCL, which may block, and which cannot be aborted while another thread is inside it. */
#pragma once

#include "comm/comm.h"
#include "device/op.h"

struct am__device_lane;

/* For all ranks, or for the messages from one rank to another. */
struct am__lane_ends {
    bool all;
    int sender, receiver;
};

am_status am__lane_start(am_comm *comm, struct am__lane_ends ends, struct am__device_lane **result);

/* Waits until it has opened. The transport is NULL if there is only staging. */
am_status am__lane_transport(struct am__device_lane *lane, const char **transport);

void am__lane_add(struct am__device_lane *lane, struct am__device_op *device_op);

void am__lane_drain(struct am__device_lane *lane);

/* It closes once its work has ended, or failed. Lanes close together, so first tell them all. */
void am__lane_dismiss(struct am__device_lane *lane);
void am__lane_destroy(struct am__device_lane *lane);
