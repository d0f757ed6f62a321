#pragma once

#include <cuda_runtime_api.h>

#include "support/device.h"

#define CHECK_CUDA(call) CHECK_EQUAL(call, cudaSuccess)
