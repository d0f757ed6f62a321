/* A send that has returned AM_OK arrives after its sender has gone, or the receiver is told. */
#include <stdlib.h>

#include "support/hosts.h"
#include "support/job.h"
#include "support/message.h"

/* Together more than the receiver's kernel takes unread, and less than the sender's holds. */
enum { MESSAGES = 100, BYTES = 4096 };

static void size_buffers(struct rank *self)
{
    if (self->index == 0)
        on_host(0, "echo 4096 32768 32768 >/proc/sys/net/ipv4/tcp_rmem");
    else
        on_host(1, "echo 4096 2097152 2097152 >/proc/sys/net/ipv4/tcp_wmem");
}

static void send_all(struct rank *self)
{
    for (int i = 0; i < MESSAGES; i++)
        message_run(self->comm, message_to(0, 0, BYTES, i));
}

/* As when a container ends, what its kernel still held can go nowhere. */
static void leave_with_the_network(struct rank *self)
{
    leave(self);
    cut_off(1);
}

static void a_late_receiver_gets_everything(struct rank *self)
{
    if (self->index == 1) {
        send_all(self);
        leave_with_the_network(self);
    }
    harness_barrier(self);
    if (self->index == 1)
        return;
    for (int i = 0; i < MESSAGES; i++)
        message_run(self->comm, message_from(self->round ? AM_ANY_SOURCE : 1, 0, BYTES, i));
    CHECK_STATUS(am_recv(self->comm, NULL, 0, AM_U8, 1, 0), AM_ERR_LEFT);
}

/* Only large packets are lost, so the receiver does hear that the sender has left. */
static void what_cannot_arrive_is_called_lost(struct rank *self)
{
    if (self->index == 1) {
        send_all(self);
        on_host(0, "nft 'add table inet small; add chain inet small in { type filter hook input "
                   "priority 0; }; add rule inet small in meta length > 1400 drop'");
        double start = now();
        leave(self);
        CHECK_BELOW(now() - start, 10);
        reset_between(0, 1);
    }
    harness_barrier(self);
    if (self->index == 1)
        return;
    char *data = allocate(BYTES);
    am_status status = AM_OK;
    for (int i = 0; i < MESSAGES && status == AM_OK; i++)
        status = am_recv(self->comm, data, BYTES, AM_U8, self->round ? AM_ANY_SOURCE : 1, 0);
    free(data);
    CHECK_STATUS(status, AM_ERR_UNREACHABLE);
    CHECK_SAYS(self->comm, "messages from rank 1 to rank 0 were lost");
}

/* The receive is matched, and then its rank computes while the sender finishes. */
static void a_long_message_outlives_its_sender(struct rank *self)
{
    enum { LONG = MESSAGES * BYTES };
    if (self->index == 1) {
        struct message message = message_to(0, 0, LONG, 1);
        am_request *request = post(self->comm, &message.call);
        CHECK_OK(am_send(self->comm, NULL, 0, AM_U8, 0, 1));
        CHECK_OK(am_recv(self->comm, NULL, 0, AM_U8, 0, 1));
        CHECK_OK(am_wait(request));
        message_verify(message);
        leave_with_the_network(self);
        harness_barrier(self);
        return;
    }
    struct message message = message_from(1, 0, LONG, 1);
    am_request *request = post(self->comm, &message.call);
    CHECK_OK(am_recv(self->comm, NULL, 0, AM_U8, 1, 1));
    CHECK_OK(am_send(self->comm, NULL, 0, AM_U8, 1, 1));
    harness_barrier(self);
    CHECK_OK(am_wait(request));
    message_verify(message);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_HOSTS(a_late_receiver_gets_everything, "01", .configure = size_buffers, .rounds = 2),
        ON_HOSTS(a_long_message_outlives_its_sender, "01", .configure = size_buffers),
        ON_HOSTS(what_cannot_arrive_is_called_lost, "01", .configure = size_buffers, .rounds = 2),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
