/* allmesh: exact, checked collectives for threads and processes. */
#ifndef ALLMESH_H
#define ALLMESH_H

#include "allmesh/call.h"
#include "allmesh/checkpoint.h"
#include "allmesh/collectives.h"
#include "allmesh/comm.h"
#include "allmesh/device.h"
#include "allmesh/dtype.h"
#include "allmesh/exact.h"
#include "allmesh/group.h"
#include "allmesh/info.h"
#include "allmesh/memory.h"
#include "allmesh/mesh.h"
#include "allmesh/messages.h"
#include "allmesh/reduce.h"
#include "allmesh/reshard.h"
#include "allmesh/split.h"
#include "allmesh/status.h"
#include "allmesh/tensor.h"
#include "allmesh/trace.h"
#include "allmesh/transfer.h"

#endif
