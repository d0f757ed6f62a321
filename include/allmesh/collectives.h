/* Blocking calls on contiguous host buffers: short forms of am_run on one-dimensional tensors.
 *
 * `count` is in elements. For the gathers, the scatters and all-to-all it is that of one rank's
 * piece, and otherwise that of the whole buffer. To work in place, pass the same buffer twice, or
 * point the smaller buffer at this rank's piece of the larger. Any other overlap is an error. A
 * buffer that only the root uses may be NULL on the other ranks. */
#ifndef ALLMESH_COLLECTIVES_H
#define ALLMESH_COLLECTIVES_H

#include "split.h"

#define AM_ANY_SOURCE (-1)
/* Far from 0 and from each other, so that a slip in arithmetic or in order is still an error. */
#define AM_ANY_TAG (-1000001)
#define AM_NULL_PEER (-1000002) /* a send to it or a receive from it succeeds at once */

AM_API am_status am_all_reduce(am_comm *comm, const void *in, void *out, size_t count,
                               am_dtype dtype, am_op op);
AM_API am_status am_reduce(am_comm *comm, const void *in, void *out, size_t count, am_dtype dtype,
                           am_op op, int root);
AM_API am_status am_all_gather(am_comm *comm, const void *in, void *out, size_t count,
                               am_dtype dtype);
AM_API am_status am_gather(am_comm *comm, const void *in, void *out, size_t count, am_dtype dtype,
                           int root);
AM_API am_status am_reduce_scatter(am_comm *comm, const void *in, void *out, size_t count,
                                   am_dtype dtype, am_op op);
AM_API am_status am_scatter(am_comm *comm, const void *in, void *out, size_t count, am_dtype dtype,
                            int root);
AM_API am_status am_all_to_all(am_comm *comm, const void *in, void *out, size_t count,
                               am_dtype dtype);
AM_API am_status am_broadcast(am_comm *comm, void *data, size_t count, am_dtype dtype, int root);
AM_API am_status am_barrier(am_comm *comm);

/* Rank r gets the reduction of ranks 0 to r, or of 0 to r - 1, with the bits that an all-reduce of
 * those ranks would give. The exclusive scan gives rank 0 the operation's identity. */
AM_API am_status am_scan(am_comm *comm, const void *in, void *out, size_t count, am_dtype dtype,
                         am_op op);
AM_API am_status am_exclusive_scan(am_comm *comm, const void *in, void *out, size_t count,
                                   am_dtype dtype, am_op op);

/* Gives every rank the bits of am_reduce_local over `parts` buffers. This rank holds the range
 * `held` of them, in inputs[0..held.length). The ranks' ranges may have any lengths and order, but
 * must cover each part once. `out` may be one of the inputs. */
AM_API am_status am_all_reduce_parts(am_comm *comm, const void *const *inputs, am_range held,
                                     int parts, void *out, size_t count, am_dtype dtype, am_op op);

/* Finds the least or greatest value in each row of a tensor whose last dimension is split over the
 * ranks, by the rules of am_indexed. This rank's share, which may be empty or on a device, starts
 * at `first_index`. It holds floats, or integers of up to 32 bits. `out` has room for every row. */
AM_API am_status am_arg_min(am_comm *comm, const am_tensor *share, int64_t first_index,
                            am_indexed *out);
AM_API am_status am_arg_max(am_comm *comm, const am_tensor *share, int64_t first_index,
                            am_indexed *out);

/* Collectives with pieces of any lengths, as in MPI. The arrays have an entry for each rank,
 * in elements, and NULL displacements put the pieces one after another. `count` is that of this
 * rank's own piece. Only the root's arrays are read in a call that has one. What lies between the
 * pieces is not touched. */
AM_API am_status am_all_gatherv(am_comm *comm, const void *in, size_t count, void *out,
                                const size_t *counts, const size_t *displacements, am_dtype dtype);
AM_API am_status am_gatherv(am_comm *comm, const void *in, size_t count, void *out,
                            const size_t *counts, const size_t *displacements, am_dtype dtype,
                            int root);
AM_API am_status am_scatterv(am_comm *comm, const void *in, const size_t *counts,
                             const size_t *displacements, void *out, size_t count, am_dtype dtype,
                             int root);
/* recv_counts[r] must be what rank r sends here. In place, every piece is sent from where its
 * counterpart is received. */
AM_API am_status am_all_to_allv(am_comm *comm, const void *in, const size_t *send_counts,
                                const size_t *send_displacements, void *out,
                                const size_t *recv_counts, const size_t *recv_displacements,
                                am_dtype dtype);

/* Matched by peer and tag (0 or more), in the order of sending. A send may block until a receive
 * has matched it. A receive may name AM_ANY_SOURCE or AM_ANY_TAG; am_last_stats then tells the
 * sender. messages.h has the other forms. */
AM_API am_status am_send(am_comm *comm, const void *data, size_t count, am_dtype dtype, int peer,
                         int tag);
AM_API am_status am_recv(am_comm *comm, void *data, size_t count, am_dtype dtype, int peer,
                         int tag);

#endif
