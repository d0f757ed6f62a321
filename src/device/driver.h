/* The table of device drivers: those that the program registers, and CUDA's, which is loaded at
 * its first use. A driver copies between host and device; a backend also runs collectives. */
#pragma once

#include "device/backend.h"

/* Fails for a device that is not there. */
am_status am__check_device(am_device device);

/* For the CPU or a checked device. What it lacks is 0: without a backend, all but the driver. */
const struct am__backend *am__backend_of(am_device device);
