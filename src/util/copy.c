#include "util/copy.h"

#include <stdint.h>
#include <string.h>

#include "util/compiler.h"

#ifdef __x86_64__
#include <emmintrin.h>

/* Memory sets the pace, so wider stores than every x86-64 has gain nothing. */
AM__ALWAYS_INLINE void stream_line(char *to, const char *from)
{
#pragma GCC unroll 4
    for (size_t part = 0; part < AM__LINE; part += sizeof(__m128i))
        _mm_stream_si128((void *)(to + part), _mm_loadu_si128((const void *)(from + part)));
}

/* A release store alone does not order streaming stores before it. */
AM__ALWAYS_INLINE void end_streaming(void)
{
    _mm_sfence();
}

AM__ALWAYS_INLINE void stream(char *to, const char *from, size_t bytes)
{
    size_t at = am__min(-(uintptr_t)to % AM__LINE, bytes);
    if (at)
        memcpy(to, from, at);
    for (; bytes - at >= AM__LINE; at += AM__LINE)
        stream_line(to + at, from + at);
    if (at < bytes)
        memcpy(to + at, from + at, bytes - at);
}
#else
/* Arm's cores notice runs of whole lines by themselves. */
AM__ALWAYS_INLINE void stream(char *to, const char *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

AM__ALWAYS_INLINE void end_streaming(void)
{
}
#endif

void am__copy_non_temporal(char *to, const char *from, size_t bytes)
{
    stream(to, from, bytes);
    end_streaming();
}

/* A line that is written in part must still be read. */
static void prefetch_if_split(char *edge)
{
    if ((uintptr_t)edge % AM__LINE)
        __builtin_prefetch(edge, 1);
}

void am__copy_runs_non_temporal(char *to, ptrdiff_t to_stride, const char *from,
                                ptrdiff_t from_stride, size_t run, size_t count)
{
    enum { AHEAD = 8 };
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++) {
        if (i + AHEAD < (ptrdiff_t)count) {
            prefetch_if_split(to + (i + AHEAD) * to_stride);
            prefetch_if_split(to + (i + AHEAD) * to_stride + run);
        }
        stream(to + i * to_stride, from + i * from_stride, run);
    }
    end_streaming();
}

void am__dirty_lines(const void *read, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += AM__LINE)
        ((volatile char *)read)[at] = 0;
}
