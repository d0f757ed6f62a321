/* Reading the limits of the control groups that this process is in, version 1 or 2. */
#pragma once

#include <stdbool.h>

/* The first or second number in a file of /sys; `otherwise` for no file, or a word like "max". */
long am__read_number(const char *folder, const char *name, bool second, long otherwise);

/* What the group in `folder` allows, or LONG_MAX. `unified` tells version 2 from version 1. */
typedef long am__cgroup_reader(const char *folder, bool unified, const void *context);

/* The least of `least` and what the process's group and its ancestors allow. */
long am__cgroup_least(const char *controller, am__cgroup_reader *read, const void *context,
                      long least);
