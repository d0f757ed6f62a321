/* A connection or control message counts only if it comes from a member of the communicator that it
 * names. */
#include "comm/comm.h"
#include "net/service_thread.h"
#include "support/contiguous_case.h"
#include "support/job.h"

static struct am__service *lock_service(const am_comm *comm)
{
    struct am__service *service = (struct am__service *)comm->link.remote->network;
    pthread_mutex_lock(&service->network.lock);
    return service;
}

/* Ranks 0 and 1 form a group, and all three learn its id. */
static am_comm *split_off_rank_2(struct rank *self, uint64_t *id)
{
    am_comm *group = split(self->comm, self->index / 2, 0);
    *id = group->link.desc.id;
    CHECK_OK(am_broadcast(self->comm, id, 1, AM_U64, 0));
    return group;
}

static void send_failure_to_rank_0(const am_comm *comm, uint64_t id)
{
    struct am__control_message message = {
        AM__NEWS, .communicator = id,
        .news = {.first_leaver = AM__NO_LEAVER, .cause.status = AM_ERR_ABORTED}};
    struct am__service *service = lock_service(comm);
    am__control_send(&service->peers[0].control, &message, service->poller, am__control_tag(0));
    pthread_mutex_unlock(&service->network.lock);
}

/* The second message follows the first on one connection, and so shows that the first was read. */
static void a_control_message_from_outside_is_ignored(struct rank *self)
{
    uint64_t id;
    am_comm *group = split_off_rank_2(self, &id);
    harness_barrier(self);
    if (self->index == 2) {
        send_failure_to_rank_0(self->comm, id);
        send_failure_to_rank_0(self->comm, self->comm->link.desc.id);
    }
    while (self->index == 0 && am_comm_check(self->comm) == AM_OK)
        pause_for(0.001);
    harness_barrier(self);
    check_usable(group);
    am_comm_destroy(group);
}

static void a_connection_from_outside_is_refused(struct rank *self)
{
    struct am__connect_params params = {
        .kind = AM__FOR_DATA, .process = 2, .rank = 1, .channel = AM__ENVELOPES};
    am_comm *group = split_off_rank_2(self, &params.communicator);
    if (self->index == 0) {
        struct am__service *service = lock_service(self->comm);
        params.job = service->manager.job;
        int verdict = am__service_cm_ops.admit(service, &params);
        pthread_mutex_unlock(&service->network.lock);
        CHECK_EQUAL(verdict, AM_ERR_MISMATCH);
        CHECK_SAYS(NULL, "of that communicator");
    }
    check_usable(group);
    am_comm_destroy(group);
}

static void a_hello_must_name_this_job(struct rank *self)
{
    struct am__service *service = lock_service(self->comm);
    struct am__connect_params params = {
        .kind = AM__FOR_CONTROL, .process = !self->index, .job = service->manager.job};
    int own = am__service_cm_ops.admit(service, &params);
    params.job++;
    int other = am__service_cm_ops.admit(service, &params);
    pthread_mutex_unlock(&service->network.lock);
    CHECK_EQUAL(own, AM_OK);
    CHECK_EQUAL(other, AM_ERR_MISMATCH);
    CHECK_SAYS(NULL, "another job");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_HOSTS(a_control_message_from_outside_is_ignored, "012"),
        ON_HOSTS(a_connection_from_outside_is_refused, "012"),
        ON_HOSTS(a_hello_must_name_this_job, "01"),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
