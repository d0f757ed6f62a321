#include "comm/courier.h"

#include <stdlib.h>

#include "allmesh/collectives.h"
#include "comm/trace_hook.h"
#include "trace/write.h"

enum { KNOCK, CLOCK, PART, ROUND_TRIPS = 8 };

#define LONGEST_WAIT (30 * AM__SECOND) /* at the end, for ranks that are still at work */

am_status am__hire_courier(am_comm *comm, int64_t origin, am_comm **courier,
                           struct am__trace_clock *clock)
{
    AM__TRY(am_comm_split(comm, 0, 0, courier));
    am__detach_tracer(*courier);
    am_status status = am__attach_tracer(*courier, NULL, NULL);
    *clock = (struct am__trace_clock){{origin, origin}, {0, 0}};
    if (status == AM_OK)
        status = comm->link.rank ? am__call_on_rank_0(*courier, clock, 0)
                                 : am__serve_callers(*courier, origin, NULL);
    if (status == AM_OK) /* so that no rank starts late on this account */
        status = am_barrier(*courier);
    if (status != AM_OK)
        am_comm_destroy(*courier);
    else if ((*courier)->settings.timeout > LONGEST_WAIT)
        (*courier)->settings.timeout = LONGEST_WAIT;
    return status;
}

/* The answer was made at about the middle of the shortest round trip. If it lies within that trip
 * by this clock, the two clocks are one, and a guess would only add error. */
am_status am__call_on_rank_0(am_comm *courier, struct am__trace_clock *clock, int moment)
{
    int64_t shortest = AM__NEVER, answer[2], own = 0, job = 0;
    int64_t arrival = am__now();
    AM__TRY(am_send(courier, NULL, 0, AM_U8, 0, KNOCK));
    for (int trip = 0; trip < ROUND_TRIPS; trip++) {
        int64_t sent = am__now();
        AM__TRY(am_send(courier, NULL, 0, AM_U8, 0, CLOCK));
        AM__TRY(am_recv(courier, answer, 2, AM_I64, 0, CLOCK));
        int64_t received = am__now();
        if (received - sent < shortest) {
            shortest = received - sent;
            own = answer[0] >= sent && answer[0] <= received ? answer[0] : sent + shortest / 2;
            job = answer[0] - answer[1];
        }
    }
    /* At the end, the moment is when this rank finished, and not when it was served. */
    int64_t earlier = moment ? own - arrival : 0;
    for (int later = moment; later < 2; later++) {
        clock->own[later] = own - earlier;
        clock->job[later] = job - earlier;
    }
    return AM_OK;
}

am_status am__send_part(am_comm *courier, const char *text, size_t bytes)
{
    AM__TRY(am_send(courier, &(uint64_t){bytes}, 1, AM_U64, 0, PART));
    return am_send(courier, text, bytes, AM_U8, 0, PART);
}

static am_status take_part(am_comm *courier, int caller, FILE *file)
{
    uint64_t bytes;
    AM__TRY(am_recv(courier, &bytes, 1, AM_U64, caller, PART));
    char *text = malloc(bytes + 1);
    am_status status = am_recv(courier, text, bytes, AM_U8, caller, PART);
    if (status == AM_OK && text)
        am__write_trace_text(file, text, bytes);
    free(text);
    return status;
}

am_status am__serve_callers(am_comm *courier, int64_t origin, FILE *file)
{
    for (int served = 1; served < courier->link.size; served++) {
        AM__TRY(am_recv(courier, NULL, 0, AM_U8, AM_ANY_SOURCE, KNOCK));
        int caller = courier->last.peer;
        for (int trip = 0; trip < ROUND_TRIPS; trip++) {
            AM__TRY(am_recv(courier, NULL, 0, AM_U8, caller, CLOCK));
            AM__TRY(am_send(courier, (int64_t[]){am__now(), origin}, 2, AM_I64, caller, CLOCK));
        }
        if (file)
            AM__TRY(take_part(courier, caller, file));
    }
    return AM_OK;
}
