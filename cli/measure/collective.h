/* The calls that can be measured, and the shape of each one's buffers. */
#pragma once

#include <allmesh.h>

/* How much of the vector a buffer holds, and on which ranks. A piece is one of N equal ones. */
enum extent { NOTHING, PIECE, WHOLE, WHOLE_ON_ROOT };

/* Whose input the output shows. */
enum source { FROM_NOBODY, FROM_REDUCTION, FROM_EACH_RANK, FROM_ROOT, FROM_PARTNER };

struct collective {
    const char *name;
    am_kind kind; /* AM_SEND stands for messages between ranks 2i and 2i + 1 */
    enum extent in;
    enum extent out;
    enum source source;
    int bus_passes; /* bus over algorithm bandwidth is this times (N - 1) / N; 0: they are equal */
    int posted;     /* messages in flight in each direction; 0 if the calls block */
};

/* In the order of the help text; NULL after the last. */
const struct collective *collective_at(size_t index);
/* Dies if there is none of that name. */
const struct collective *find_collective(const char *name);

/* Whether the vector is cut into a piece for each rank. */
bool has_pieces(const struct collective *collective);

double bus_factor(const struct collective *collective, int ranks);
