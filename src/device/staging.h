/* Staging: the host's algorithms work on a tensor in device memory by copying it, a part at a
 * time, through host buffers. Views do that on their own, once their layout is set up here. */
#pragma once

#include "tensor/view.h"

/* am__layout_input or, if `written`, am__layout_output, for a tensor on any device. `staging` must
 * outlive the layout and its views. */
am_status am__layout_staged(struct am__layout *layout, const am_tensor *tensor, bool written,
                            struct am__staging *staging, void *stream);
