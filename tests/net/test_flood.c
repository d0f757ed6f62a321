/* Between hosts, small sends return whatever their receiver does, and the memory that they took
 * there is freed as they are received. */
#include "support/job.h"
#include "support/message.h"
#include "support/usage.h"

enum { FLOOD = 20 << 10, FLOOD_BYTES = 1 << 10 }; /* far more than two kernels hold */

/* The receiver is outside the library, or in a barrier. It reads a part between the floods, which
 * ends the absorbing, so the sender must ask again. */
static void small_sends_do_not_wait_for_the_receiver(struct rank *self)
{
    size_t heap = 0;
    int sent = 0, received = 0;
    for (int flood = 1; flood <= 2; flood++) {
        for (; self->index == 1 && sent < flood * FLOOD; sent++)
            message_run(self->comm, message_to(0, 0, FLOOD_BYTES, sent));
        if (self->round)
            CHECK_OK(am_barrier(self->comm));
        else
            harness_barrier(self);
        heap = usage_now().heap_bytes;
        for (; self->index == 0 && received < flood * flood * FLOOD / 2; received++)
            message_run(self->comm, message_from(1, 0, FLOOD_BYTES, received));
        harness_barrier(self);
    }
    if (self->index == 0 && heap) /* the kernel may have held a part */
        CHECK_BELOW(usage_now().heap_bytes, heap - 0.25 * FLOOD * FLOOD_BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_HOSTS(small_sends_do_not_wait_for_the_receiver, "01", .rounds = 2),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
