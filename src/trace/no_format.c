/* Stands in for format.c in a build without Jansson. */
#include "trace/format.h"

const struct am__trace_format *const am__trace_format = NULL;
