/* Messages on contiguous host buffers, beyond am_send and am_recv: short forms of am_run and
 * am_post. An `envelope` may be NULL. Otherwise it is filled in if the call succeeds, and that of a
 * posted call must stay valid until the call has finished. */
#ifndef ALLMESH_MESSAGES_H
#define ALLMESH_MESSAGES_H

#include "call.h"
#include "collectives.h"

/* Takes a message of at most `capacity` elements, and leaves the rest of the buffer alone. */
AM_API am_status am_recv_up_to(am_comm *comm, void *data, size_t capacity, am_dtype dtype, int peer,
                               int tag, am_envelope *envelope);

/* Sends and receives at once, so that a ring of ranks cannot deadlock. The buffers may overlap. */
AM_API am_status am_send_recv(am_comm *comm, const void *in, size_t in_count, int to, int in_tag,
                              void *out, size_t out_count, int from, int out_tag, am_dtype dtype,
                              am_envelope *envelope);

AM_API am_status am_post_send(am_comm *comm, const void *data, size_t count, am_dtype dtype,
                              int peer, int tag, am_request **request);
AM_API am_status am_post_recv(am_comm *comm, void *data, size_t count, am_dtype dtype, int peer,
                              int tag, am_envelope *envelope, am_request **request);
AM_API am_status am_post_recv_up_to(am_comm *comm, void *data, size_t capacity, am_dtype dtype,
                                    int peer, int tag, am_envelope *envelope, am_request **request);

/* Both describe the message that a receive would get, without receiving it. The first waits for
 * one. Unless `message` is NULL they also claim it: no other probe or receive can then match it, so
 * threads do not race. Pass a claimed message, once, to am_recv_message or in an am_call. */
AM_API am_status am_probe(am_comm *comm, int peer, int tag, am_envelope *envelope,
                          am_message **message);
AM_API am_status am_try_probe(am_comm *comm, int peer, int tag, bool *found, am_envelope *envelope,
                              am_message **message);

/* Receives a claimed message of at most `capacity` elements. NULL, which is what a probe of
 * AM_NULL_PEER claims, is no message. */
AM_API am_status am_recv_message(am_comm *comm, am_message *message, void *data, size_t capacity,
                                 am_dtype dtype);

#endif
