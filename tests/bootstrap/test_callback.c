/* Joining through the program's own all-gather, with no address and no secret. */
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#include "support/calls.h"
#include "support/placement.h"
#include "support/sockets.h"

enum { TABLE_BYTES = 1 << 16, MOST_CALLS = 3 };

static char *table; /* shared by all ranks */
static int calls;

static int all_gather(const void *in, void *out, size_t bytes, void *context)
{
    const struct rank *self = context;
    CHECK(self->size * bytes <= TABLE_BYTES && ++calls <= MOST_CALLS);
    memcpy(table + self->index * bytes, in, bytes);
    harness_barrier(self);
    memcpy(out, table, self->size * bytes);
    harness_barrier(self);
    return 0;
}

static void use_callback(struct rank *self)
{
    self->options.address = self->options.secret = NULL;
    self->options.all_gather = all_gather;
    self->options.context = self;
}

static void joins_hosts(struct rank *self)
{
    join(self);
    check_links(self);
    check_all_pairs(self->comm);
}

static void one_machine_listens_on_loopback_at_most(struct rank *self)
{
    struct endpoint own;
    self->options.link = self->round ? "tcp" : NULL;
    join(self);
    check_all_pairs(self->comm);
    CHECK_EQUAL(find_listeners(&own), self->round);
    if (self->round)
        CHECK_TEXT(own.host, "127.0.0.1");
}

static void contradictions_fail_every_rank(struct rank *self)
{
    static const char *const words[] = {"duplicate", "ALLMESH_SECRET", "ALLMESH_LINK"};
    if (self->index == 1 && self->round == 0)
        self->options.rank = 0;
    if (self->index == 1 && self->round == 1)
        self->options.secret = "open sesame";
    if (self->index == 1 && self->round == 2)
        self->options.link = "memory";
    check_join_refused(self, AM_ERR_MISMATCH, words[self->round]);
}

static void differing_secrets_never_connect(struct rank *self)
{
    self->options.secret = self->index ? "open barley" : "open sesame";
    self->options.join_timeout = 2;
    double start = now();
    CHECK(am_comm_init(&self->options, &self->comm) != AM_OK);
    CHECK_SAYS(NULL, "secret");
    CHECK_BELOW(now() - start, 1);
}

/* In every version, a rank's message starts with the version. */
static int gather_as_version_1000(const void *in, void *out, size_t bytes, void *context)
{
    char message[TABLE_BYTES];
    memcpy(message, in, bytes);
    memcpy(message, &(int32_t){1000}, sizeof(int32_t));
    return all_gather(message, out, bytes, context);
}

static void another_version_is_refused(struct rank *self)
{
    if (self->index == 1)
        self->options.all_gather = gather_as_version_1000;
    check_join_refused(self, AM_ERR_MISMATCH, "rank 1 speaks wire version 1000");
}

static int gather_until_the_round(const void *in, void *out, size_t bytes, void *context)
{
    return calls == ((struct rank *)context)->round ? 42 : all_gather(in, out, bytes, context);
}

static void the_callbacks_failure_comes_back(struct rank *self)
{
    self->options.all_gather = gather_until_the_round;
    check_join_refused(self, AM_ERR_SYSTEM, "returned 42");
    CHECK_EQUAL(find_listeners(&(struct endpoint){0}), 0);
}

/* Ranks of one host gather twice, and then meet at the first one's socket. */
static int gather_twice_and_die(const void *in, void *out, size_t bytes, void *context)
{
    all_gather(in, out, bytes, context);
    if (calls == 2) {
        become_victim(context);
        raise(SIGKILL);
    }
    return 0;
}

static void a_death_after_the_last_gather_is_named(struct rank *self)
{
    self->options.join_timeout = 20;
    if (self->index == self->round)
        self->options.all_gather = gather_twice_and_die;
    CHECK_STATUS(am_comm_init(&self->options, &self->comm), AM_ERR_DEAD);
    CHECK_SAYS(NULL, "rank %d failed or exited while joining", self->round);
}

#define CALLBACK .unjoined = true, .configure = use_callback

int main(void)
{
    table = mmap(NULL, TABLE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const struct CMUnitTest tests[] = {
        ON_HOSTS(joins_hosts, "01012", CALLBACK),
        ON_PROCESSES(one_machine_listens_on_loopback_at_most, .sizes = {3}, .rounds = 2, CALLBACK),
        ON_PROCESSES(a_death_after_the_last_gather_is_named, .sizes = {2}, .rounds = 2, CALLBACK),
        ON_HOSTS(contradictions_fail_every_rank, "011", .rounds = 3, CALLBACK),
        ON_HOSTS(differing_secrets_never_connect, "01", CALLBACK),
        ON_HOSTS(differing_secrets_never_connect, "00", CALLBACK),
        ON_HOSTS(another_version_is_refused, "01", CALLBACK),
        ON_HOSTS(the_callbacks_failure_comes_back, "01", .rounds = MOST_CALLS, CALLBACK),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
