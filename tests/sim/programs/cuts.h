/* Random cuts of the network, for the programs that need them. */
#pragma once

#include "sim/job.h"

/* Plans a cut: between two hosts, around some, or of all links. A length of AM__NEVER is for good.
 */
struct cut *plan_cut(enum cut_kind kind, int64_t start, int64_t length);

/* One of those that stop every packet. */
enum cut_kind random_loss(void);
