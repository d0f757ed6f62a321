/* Writes to a trace file without the signal that a limit on file sizes would raise. */
#pragma once

#include <stdio.h>

/* As fwrite, for an unbuffered file or one in memory. A failure shows in ferror(file). */
void am__write_trace_text(FILE *file, const char *text, size_t bytes);
