/* Which host each rank of a job is on. A layout has a digit for each rank: "00011" is 3 + 2.
 *
 * With TEST_HOSTS set to a layout, a program runs its process rows on that, and skips its thread
 * rows. A row runs at the layout's size if it lists that, and otherwise at its nearest size, with
 * the layout stretched. TEST_LINK=ucx puts UCX between the hosts, and TEST_LINK=tls encrypts. */
#pragma once

#include "support/job.h"

/* For any rank of the job at hand. */
int host_of(int index);
bool spans_hosts(void);
/* Skips the test if the hosts are only loopback. */
void need_namespaces(void);
/* Every peer is reached through memory if it is on this rank's host, and else over the network. */
void check_links(const struct rank *self);

/* The rest is private to the harness. */
const char *layout_of(const struct job *job); /* NULL: one host */
int size_on_layout(const struct job *job);    /* 0: the row has no place there */
void placement_open(const struct job *job, int size);
void placement_close(const struct job *job);
void enter_own_host(struct rank *self);
