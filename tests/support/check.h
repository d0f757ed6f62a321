/* Assertions that work in a rank, whether a thread or a process, and in a plain cmocka test. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "allmesh.h"

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define PRINTF(text) __attribute__((format(printf, text, (text) + 1)))
#define HERE __FILE__, __LINE__

#define CHECK(condition) ((condition) ? (void)0 : check_failed(HERE, "%s", #condition))
#define CHECK_OK(call) CHECK_STATUS(call, AM_OK)
#define CHECK_STATUS(call, expected) check_status(HERE, #call, call, expected)
#define CHECK_EQUAL(value, expected) \
    check_equal(HERE, #value, (long long)(value), (long long)(expected))
#define CHECK_BELOW(value, limit) check_below(HERE, #value, (double)(value), (double)(limit))
#define CHECK_TEXT(text, expected) check_text(HERE, text, expected)
#define CHECK_BYTES(data, expected, bytes) check_bytes(HERE, data, expected, bytes)
/* am_error(comm) holds the formatted words, and no digit extends a number at either end of them. */
#define CHECK_SAYS(comm, ...) check_says(HERE, comm, __VA_ARGS__)

#if defined(__has_feature)
#define HAS_FEATURE(name) __has_feature(name)
#else
#define HAS_FEATURE(name) 0
#endif
#if defined(__SANITIZE_THREAD__) || HAS_FEATURE(thread_sanitizer)
#define THREAD_SANITIZER 1
#define SANITIZED 1
#elif defined(__SANITIZE_ADDRESS__) || HAS_FEATURE(address_sanitizer)
#define THREAD_SANITIZER 0
#define SANITIZED 1
#else
#define THREAD_SANITIZER 0
#define SANITIZED 0
#endif

enum { EXIT_SKIPPED = 77 };

/* Names the case at hand, for the report of a failure or a hang. */
void describe(const char *format, ...) PRINTF(1);
_Noreturn void skip_because(const char *reason);

/* Zeroed, and never NULL. */
void *allocate(size_t bytes) __attribute__((returns_nonnull));

/* From now on this thread's failures end the process, and show the error of *comm. */
void check_as_rank(int index, am_comm *const *comm, char *description, size_t room);

_Noreturn void check_failed(const char *file, int line, const char *format, ...) PRINTF(3);
void check_status(const char *file, int line, const char *call, am_status got, am_status expected);
void check_equal(const char *file, int line, const char *name, long long got, long long expected);
void check_below(const char *file, int line, const char *name, double got, double limit);
void check_text(const char *file, int line, const char *got, const char *expected);
void check_bytes(const char *file, int line, const void *got, const void *expected, size_t bytes);
void check_says(const char *file, int line, const am_comm *comm, const char *format, ...) PRINTF(4);
