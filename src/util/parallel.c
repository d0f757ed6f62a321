#include "util/parallel.h"

struct pieces {
    am__range_function *function;
    const void *job;
    size_t bytes, count;
};

static size_t start_of(const struct pieces *pieces, size_t index)
{
    if (index == pieces->count)
        return pieces->bytes;
    return pieces->bytes / AM__LINE * index / pieces->count * AM__LINE;
}

static void run_piece(int index, void *work)
{
    const struct pieces *pieces = work;
    size_t start = start_of(pieces, (size_t)index);
    pieces->function(pieces->job, start, start_of(pieces, (size_t)index + 1) - start);
}

void am__spread(const struct am__parallel *parallel, size_t bytes, am__range_function *function,
                const void *job)
{
    struct pieces pieces = {function, job, bytes,
                            am__min((size_t)parallel->threads, bytes / parallel->least_piece)};
    parallel->function((int)pieces.count, run_piece, &pieces, parallel->context);
}
