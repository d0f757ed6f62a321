/* What every example needs. A failure ends the process; the library tells the other ranks. */
#pragma once

#include <allmesh.h>
#include <stdlib.h>

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Fails with the library's words. `comm` is the call's communicator, or NULL if it took none. */
void check(am_status status, const am_comm *comm);

/* Zeroed, and released with free(). */
void *new_objects(size_t count, size_t size);

int parse_number(const char *option, const char *text, int least, int most);

/* The same on every machine. */
uint64_t seeded_bits(uint64_t seed, uint64_t index);
