/* The command that node 0 prints, which joins the job when pasted into a shell on another node. */
#pragma once

#include "launch/launch.h"

/* `secret` is NULL if the user chose it: then it is not ours to show. */
void print_join_command(const struct job *job, const char *secret);
