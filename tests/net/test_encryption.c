/* Encrypted links, seen and altered by a relay that stands in front of every listener. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "bootstrap/messages.h"
#include "comm/comm.h"
#include "net/service_thread.h"
#include "support/contiguous_case.h"
#include "support/hosts.h"
#include "support/job.h"
#include "support/relay.h"
#include "support/sockets.h"

#define ALTERED "altered on the encrypted link between rank 0 and rank 1"

enum { MESSAGE_BYTES = 4096, ADDRESS_ROUND = 2 };

static struct {
    _Alignas(8) char table[MOST_RANKS][MESSAGE_BYTES];
    atomic_bool has_given_up;
} * shared;
static int gathers;

static void advertise_relay(struct am__addresses *addresses)
{
    addresses->count = 1;
    addresses->list[0].port = (uint16_t)relay_start(addresses->list[0].port);
}

static int gather_in_memory(const void *in, void *out, size_t bytes, void *context)
{
    const struct rank *self = context;
    CHECK_BELOW(bytes, MESSAGE_BYTES + 1);
    memcpy(shared->table[self->index], in, bytes);
    if (gathers++ == ADDRESS_ROUND)
        advertise_relay(&((struct am__address_info *)shared->table[self->index])->addresses);
    harness_barrier(self);
    for (int rank = 0; rank < self->size; rank++)
        memcpy((char *)out + rank * bytes, shared->table[rank], bytes);
    harness_barrier(self);
    return 0;
}

static void use_tls(struct rank *self)
{
    self->options.link = "tcp";
    self->options.secret = TEST_SECRET;
    self->options.encrypt = true;
}

static void use_relays(struct rank *self)
{
    use_tls(self);
    self->options.all_gather = gather_in_memory;
    self->options.context = self;
}

/* Rank 1 then reaches rank 0's port through its relay. */
static void join_through_relay(struct rank *self)
{
    static char address[32];
    if (self->index == 1) {
        snprintf(address, sizeof address, "127.0.0.1:%d",
                 relay_start(endpoint_of(self->options.address).port));
        self->options.address = address;
    }
}

static bool any_relay_has_seen(const struct rank *self, const char *text)
{
    harness_barrier(self);
    shared->table[self->index][0] = (char)relay_has_seen(text, strlen(text));
    harness_barrier(self);
    return shared->table[0][0] || shared->table[1][0];
}

static void only_clear_links_show_data_and_control_messages(struct rank *self)
{
    char payload[] = "the weights of layer 7", message[] = "an activation on its way";
    use_relays(self);
    self->options.encrypt = self->round;
    join(self);
    CHECK_TEXT(am_comm_transport(self->comm, !self->index), self->round ? "tcp+tls" : "tcp");
    CHECK_OK(am_broadcast(self->comm, payload, sizeof payload, AM_U8, 0));
    CHECK_OK(self->index ? am_send(self->comm, message, sizeof message, AM_U8, 0, 5)
                         : am_recv(self->comm, message, sizeof message, AM_U8, 1, 5));
    harness_barrier(self);
    if (self->index == 0)
        am_comm_abort(self->comm, "a private reason");
    while (am_comm_check(self->comm) == AM_OK)
        pause_for(0.001);
    CHECK_SAYS(self->comm, "a private reason");
    CHECK_EQUAL(any_relay_has_seen(self, payload), !self->round);
    CHECK_EQUAL(any_relay_has_seen(self, message), !self->round);
    CHECK_EQUAL(any_relay_has_seen(self, "a private reason"), !self->round);
}

static void only_clear_joining_shows_the_ranks_details(struct rank *self)
{
    use_tls(self);
    self->options.encrypt = self->round;
    join_through_relay(self);
    join(self);
    int32_t own[] = {self->index, self->size, getpid()}; /* as its first message has them */
    if (self->index == 1)
        CHECK_EQUAL(relay_has_seen(own, sizeof own), !self->round);
}

static void await_handshakes(const struct rank *self)
{
    struct am__service *service = (struct am__service *)self->comm->link.remote->network;
    for (bool is_busy = true; is_busy; pause_for(0.001)) {
        pthread_mutex_lock(&service->network.lock);
        is_busy =
            !am__list_empty(&service->manager.dials) || !service->peers[!self->index].control.count;
        pthread_mutex_unlock(&service->network.lock);
    }
    harness_barrier(self);
}

static bool has_rank_1_given_up(void *unused)
{
    (void)unused;
    return atomic_load(&shared->has_given_up);
}

/* The root would wait on for a caller that it can admit. */
static void check_that_rank_1_is_refused(struct rank *self, const char *words)
{
    atomic_store(&shared->has_given_up, false);
    harness_barrier(self);
    self->options.interrupted = has_rank_1_given_up;
    CHECK(am_comm_init(&self->options, &self->comm) != AM_OK);
    if (self->index == 1) {
        CHECK_SAYS(NULL, "%s", words);
        atomic_store(&shared->has_given_up, true);
    }
}

static void check_that_it_fails_before_any_wrong_sum(struct rank *self, size_t count,
                                                     bool may_be_missed)
{
    int32_t *in = allocate(count * sizeof *in), *out = allocate(count * sizeof *out);
    am_status status = AM_OK;
    for (int call = 0; status == AM_OK; call++) {
        for (size_t i = 0; i < count; i++)
            in[i] = (int32_t)i + call + self->index;
        status = am_all_reduce(self->comm, in, out, count, AM_I32, AM_SUM);
        for (size_t i = 0; i < count && status == AM_OK; i++)
            CHECK_EQUAL(out[i], 2 * ((int32_t)i + call) + 1);
    }
    bool was_missed = status == AM_ERR_TIMEOUT && may_be_missed;
    CHECK(was_missed || status == AM_ERR_FORMAT);
    CHECK_SAYS(self->comm, was_missed ? "for rank " : ALTERED);
    harness_barrier(self);
    free(in);
    free(out);
}

/* A record has a type and a version, two bytes of length, the ciphertext, and a tag. */
enum { HEADER_BYTES = 5 };
static const struct spot {
    size_t count, offset;
} spots[] = {{2, 0}, {2, 2}, {2, 5}, {2, 30}, {100000, 3}, {100000, 17000}, {100000, 190000}};

static void altered_data_is_an_error_that_names_the_link(struct rank *self)
{
    const struct spot *spot = &spots[self->round / ALTERATIONS];
    use_relays(self);
    join(self);
    CHECK_OK(am_barrier(self->comm));
    await_handshakes(self);
    for (int i = 0; i < relay_connections(); i++)
        relay_alter(i, self->round % 2, self->round % ALTERATIONS, spot->offset);
    harness_barrier(self);
    /* A record whose length has grown, or that nothing follows, can only be missed. */
    bool may_be_missed = self->round % ALTERATIONS == DROP_READ || spot->offset < HEADER_BYTES;
    if (may_be_missed)
        self->comm->settings.timeout = 300 * AM__MILLISECOND;
    check_that_it_fails_before_any_wrong_sum(self, spot->count, may_be_missed);
}

static void an_altered_control_message_is_one_too(struct rank *self)
{
    use_relays(self);
    join(self);
    await_handshakes(self);
    for (int i = 0; i < 2 * relay_connections(); i++)
        relay_alter(i / 2, i % 2, FLIP_BYTE, 10);
    harness_barrier(self);
    if (self->index == 0)
        am_comm_abort(self->comm, "this never arrives");
    while (am_comm_check(self->comm) == AM_OK)
        pause_for(0.001);
    if (self->index == 1)
        CHECK_SAYS(self->comm, ALTERED);
    harness_barrier(self);
}

/* In the caller's TLS handshake, its hello and its first message; then the same for the root. */
static void altered_joining_fails(struct rank *self)
{
    static const size_t offsets[] = {100, 380, 800};
    use_tls(self);
    join_through_relay(self);
    relay_alter(0, self->round % 2, FLIP_BYTE, offsets[self->round / 2]);
    check_that_rank_1_is_refused(self, "altered");
}

/* Through rank 0's port, and through the program's all-gather; with each rank as the odd one. */
static void all_ranks_encrypt_or_none_joins(struct rank *self)
{
    (self->round % 2 ? use_relays : use_tls)(self);
    self->options.encrypt = (self->index == self->round / 4) == self->round / 2 % 2;
    check_join_refused(self, AM_ERR_MISMATCH, "encrypts (ALLMESH_ENCRYPT)");
}

static void another_secret_is_named(struct rank *self)
{
    (self->round ? use_relays : use_tls)(self);
    self->options.secret = self->index ? "open barley" : "open sesame";
    check_that_rank_1_is_refused(self, "another secret");
}

static void nothing_falls_back_to_clear_text(struct rank *self)
{
    (self->round % 2 ? use_relays : use_tls)(self);
    if (self->round / 2)
        self->options.link = "ucx";
    else
        self->options.secret = NULL;
    check_join_refused(self, AM_ERR_ARGUMENT,
                       self->round / 2 ? "UCX cannot encrypt" : "needs ALLMESH_SECRET");
}

static void devices_may_not_go_around_it(struct rank *self)
{
    use_tls(self);
    self->options.device_mode = "nccl";
    join(self);
    CHECK_STATUS(am_comm_bind(self->comm, (am_device){AM_DEVICE_CPU, 0}), AM_ERR_DEVICE);
    CHECK_SAYS(self->comm, "only staging is encrypted");
}

static void the_setting_is_read_as_people_type_it(struct rank *self)
{
    static const char *const texts[] = {" Off", "1\r\n", "0", "TRUE", "maybe"};
    use_tls(self);
    self->options.encrypt = false;
    CHECK(setenv("ALLMESH_ENCRYPT", texts[self->round], 1) == 0);
    if (self->round == COUNT(texts) - 1) {
        check_join_refused(self, AM_ERR_ARGUMENT, "ALLMESH_ENCRYPT is \"maybe\"");
        return;
    }
    join(self);
    am_comm *group = split(self->comm, 0, 0);
    CHECK_TEXT(am_comm_transport(group, !self->index), self->round % 2 ? "tcp+tls" : "tcp");
    check_usable(group);
    am_comm_destroy(group);
}

/* If the program used OpenSSL before it joined, `exit` shuts OpenSSL down while the library's
 * thread still takes calls. */
static void a_rank_survives_the_end_of_openssl(struct rank *self)
{
    use_tls(self);
    join(self);
    CHECK_OK(am_barrier(self->comm));
    await_handshakes(self);
    if (self->index == 0) {
        void (*clean_up)(void);
        *(void **)&clean_up = dlsym(dlopen("liballmesh_tls.so", RTLD_NOW), "OPENSSL_cleanup");
        CHECK(clean_up);
        clean_up();
    }
    harness_barrier(self);
    if (self->index == 1) {
        self->comm->settings.timeout = 200 * AM__MILLISECOND;
        CHECK_STATUS(am_send(self->comm, "a", 1, AM_U8, 0, 0), AM_ERR_TIMEOUT);
        leave(self);
    }
    harness_barrier(self);
    if (self->index == 0) {
        leave(self);
        _exit(0); /* its sessions cannot be freed any more, which is no leak */
    }
}

int main(void)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED);
#define PAIR .sizes = {2}, .unjoined = true
    const struct CMUnitTest tests[] = {
        ON_PROCESSES(only_clear_links_show_data_and_control_messages, PAIR, .rounds = 2),
        ON_PROCESSES(only_clear_joining_shows_the_ranks_details, PAIR, .rounds = 2),
        ON_PROCESSES(altered_data_is_an_error_that_names_the_link, PAIR,
                     .rounds = COUNT(spots) * ALTERATIONS),
        ON_PROCESSES(an_altered_control_message_is_one_too, PAIR),
        ON_PROCESSES(altered_joining_fails, PAIR, .rounds = 6),
        ON_PROCESSES(all_ranks_encrypt_or_none_joins, .sizes = {3}, .unjoined = true, .rounds = 8),
        ON_PROCESSES(another_secret_is_named, PAIR, .rounds = 2),
        ON_PROCESSES(nothing_falls_back_to_clear_text, PAIR, .rounds = 4),
        ON_PROCESSES(devices_may_not_go_around_it, PAIR),
        ON_PROCESSES(the_setting_is_read_as_people_type_it, PAIR, .rounds = 5),
        ON_PROCESSES(a_rank_survives_the_end_of_openssl, PAIR),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
