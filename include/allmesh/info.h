/* What this build is, and what it found on this machine. */
#ifndef ALLMESH_INFO_H
#define ALLMESH_INFO_H

#include "api.h"

#define AM_VERSION_MAJOR 0
#define AM_VERSION_MINOR 2
#define AM_VERSION_PATCH 0

AM_API const char *am_version(void); /* of the library that is loaded: "0.2.0" */
AM_API const char *am_kernels(void); /* in use: "avx512", "avx2", "neon" or "portable" */
AM_API const char *am_links(void);   /* available, separated by spaces: "memory tcp ucx" */
AM_API int am_usable_cpus(void);     /* this thread's affinity mask, capped by the cgroup quota */

#endif
