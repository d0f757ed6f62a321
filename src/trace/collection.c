#include "trace/collection.h"

#include <stdlib.h>

#include "os/clock.h"

enum { HELLO_TAG, CLOCK_TAG, PART_TAG, ROUND_TRIPS = 8 };

/* Cristian's algorithm: rank 0 read its clock at about the middle of the shortest round trip. If
 * its reading lies within that trip by this clock, the two are one, and a guess would add error. */
am_status am__sync_clock(const struct am__collector *collector, struct am__trace_part *part,
                         bool is_end)
{
    int64_t shortest = AM__NEVER, answer[2], own = 0, job = 0;
    int64_t arrival = am__now();
    AM__TRY(collector->send(collector->comm, &part->tracer->rank, 1, AM_I32, 0, HELLO_TAG));
    for (int trip = 0; trip < ROUND_TRIPS; trip++) {
        int64_t sent = am__now();
        AM__TRY(collector->send(collector->comm, NULL, 0, AM_U8, 0, CLOCK_TAG));
        AM__TRY(collector->recv(collector->comm, answer, 2, AM_I64, 0, CLOCK_TAG));
        int64_t received = am__now();
        if (received - sent < shortest) {
            shortest = received - sent;
            own = answer[0] >= sent && answer[0] <= received ? answer[0] : sent + shortest / 2;
            job = answer[0] - answer[1];
        }
    }
    /* The end is when this rank finished, and not when it was served. */
    int64_t earlier = is_end ? own - arrival : 0;
    for (int point = is_end; point < 2; point++) {
        part->clock.own[point] = own - earlier;
        part->clock.job[point] = job - earlier;
    }
    return AM_OK;
}

bool am__send_part(const struct am__collector *collector, struct am__trace_part *part)
{
    char *text = NULL;
    size_t bytes = 0;
    FILE *memory =
        am__sync_clock(collector, part, true) == AM_OK ? open_memstream(&text, &bytes) : NULL;
    if (!memory)
        return false;
    am__trace_format->write_part(memory, part);
    bool sent =
        fclose(memory) == 0 &&
        collector->send(collector->comm, &(uint64_t){bytes}, 1, AM_U64, 0, PART_TAG) == AM_OK &&
        collector->send(collector->comm, text, bytes, AM_U8, 0, PART_TAG) == AM_OK;
    free(text);
    return sent;
}

static am_status receive_part(const struct am__collector *collector, int rank, FILE *file)
{
    uint64_t bytes;
    AM__TRY(collector->recv(collector->comm, &bytes, 1, AM_U64, rank, PART_TAG));
    char *text = malloc(bytes + 1);
    am_status status = collector->recv(collector->comm, text, bytes, AM_U8, rank, PART_TAG);
    if (status == AM_OK && text)
        am__write_file(file, text, bytes);
    free(text);
    return status;
}

am_status am__serve_ranks(const struct am__collector *collector, const struct am__trace_part *own,
                          FILE *file)
{
    for (int served = 1, rank; served < own->tracer->size; served++) {
        AM__TRY(collector->recv(collector->comm, &rank, 1, AM_I32, AM_ANY_SOURCE, HELLO_TAG));
        for (int trip = 0; trip < ROUND_TRIPS; trip++) {
            AM__TRY(collector->recv(collector->comm, NULL, 0, AM_U8, rank, CLOCK_TAG));
            int64_t answer[] = {am__now(), own->clock.own[0]}; /* now, and the job's time 0 */
            AM__TRY(collector->send(collector->comm, answer, 2, AM_I64, rank, CLOCK_TAG));
        }
        if (file)
            AM__TRY(receive_part(collector, rank, file));
    }
    return AM_OK;
}
