/* Settings from the environment, as people and launchers write them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/calls.h"
#include "support/job.h"

static void set(const char *name, const char *value)
{
    CHECK(setenv(name, value, 1) == 0);
}

static void set_number(const char *name, const char *before, int value, const char *after)
{
    char text[32];
    snprintf(text, sizeof text, "%s%d%s", before, value, after);
    set(name, text);
}

static void clear_environment(struct rank *self)
{
    (void)self;
    CHECK(clearenv() == 0);
}

static void set_place(const struct rank *self, const char *before, const char *after)
{
    set_number("ALLMESH_RANK", before, self->index, after);
    set_number("ALLMESH_SIZE", before, self->size, after);
}

static void check_joins(struct rank *self, const am_options *options)
{
    CHECK_OK(am_comm_init(options, &self->comm));
    CHECK_EQUAL(am_rank(self->comm), self->index);
    CHECK_EQUAL(am_size(self->comm), self->size);
    check_usable(self->comm);
}

static void nothing_set_is_one_rank(struct rank *self)
{
    check_joins(self, self->round ? &(am_options){.struct_size = sizeof(am_options)} : NULL);
}

static void the_parent_names_the_job(struct rank *self)
{
    set_place(self, "", "");
    check_joins(self, NULL);
}

/* Rank 0 gives its address as an option, so the others must have read the same one. */
static void address_and_secret_equal_the_options(struct rank *self)
{
    char padded[64];
    snprintf(padded, sizeof padded, " %s\r\n", self->options.address);
    self->options.secret = "open sesame";
    if (self->index == 0) {
        check_joins(self, &self->options);
        return;
    }
    set_place(self, self->round ? " " : "", self->round ? "\r" : "");
    set("ALLMESH_ADDR", self->round ? padded : self->options.address);
    set("ALLMESH_SECRET", self->options.secret);
    set("ALLMESH_LINK", self->round ? " Auto " : "");
    check_joins(self, NULL);
}

/* The job takes the port after MASTER_PORT, which PyTorch's own store holds. */
static void master_address_and_port_name_the_job(struct rank *self)
{
    set("MASTER_ADDR", "127.0.0.1");
    long port = strtol(strrchr(self->options.address, ':') + 1, NULL, 10);
    set_number("MASTER_PORT", "", (int)port - 1, "");
    set_place(self, "", "");
    check_joins(self, self->index == 0 ? &self->options : NULL);
}

static void options_win(struct rank *self)
{
    set("ALLMESH_RANK", "5");
    set("ALLMESH_SIZE", "6");
    set_number("ALLMESH_ADDR", "127.0.0.1:", 1 + self->index, "");
    set("ALLMESH_TIMEOUT", "0.000001");
    self->options.timeout = 30;
    pause_for(0.02 * self->index);
    check_joins(self, &self->options);
}

static const char *const tenths[] = {"0.1", " .1\r", "100ms", "0.1 s", "1e-1"};

static void timeout_in_any_spelling(struct rank *self)
{
    am_comm *comms[2];
    set("ALLMESH_TIMEOUT", tenths[self->round]);
    CHECK_OK(am_comm_init_threads(2, NULL, comms));
    double start = now();
    CHECK_STATUS(am_barrier(comms[0]), AM_ERR_TIMEOUT);
    CHECK(now() - start >= 0.1);
    am_comm_destroy(comms[0]);
    am_comm_destroy(comms[1]);
}

/* As a launcher that is nested in another, or that passes the user's variables on, leaves them. */
static const struct mixture {
    const char *settings, *complaint;
} mixtures[] = {
    {"RANK=0 WORLD_SIZE=1 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=4",
     "WORLD_SIZE=1, but SLURM_STEP_NUM_TASKS=4; unset RANK and WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1 PMI_RANK=0 PMI_SIZE=2", "but PMI_SIZE=2"},
    {"ALLMESH_RANK=0 ALLMESH_SIZE=1 ALLMESH_RUN=0,1,[localhost]:1 PMI_RANK=0 PMI_SIZE=2",
     "ALLMESH_SIZE=1, but PMI_SIZE=2"},
    {"PMI_ID=0 PMI_PORT=localhost:1 MPI_LOCALNRANKS=2", "without -pmi-port"},
    {"PMIX_RANK=1", "PMIX_RANK=1 means a job of several ranks"},
    {"WORLD_SIZE=4", "RANK is not set"},
    {"RANK=2", "WORLD_SIZE is not set"},
    {"ALLMESH_RANK=0 ALLMESH_SIZE=1 RANK=1 WORLD_SIZE=4", NULL},
    {"SLURM_PROCID=0 SLURM_NTASKS=4", NULL},
    {"WORLD_SIZE=1", NULL},
    {"RANK=0 WORLD_SIZE=1 PMI_RANK=0 PMI_SIZE=1 PMIX_RANK=0", NULL},
};

static void a_job_of_one_is_meant_or_refused(struct rank *self)
{
    const struct mixture *mixture = &mixtures[self->round];
    char copy[128], *rest = copy;
    describe("%s", mixture->settings);
    snprintf(copy, sizeof copy, "%s", mixture->settings);
    while (rest) {
        const char *name = strsep(&rest, "=");
        set(name, strsep(&rest, " "));
    }
    if (!mixture->complaint) {
        check_joins(self, NULL);
        return;
    }
    CHECK_STATUS(am_comm_init(NULL, &self->comm), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "%s", mixture->complaint);
}

/* Each replaces one setting of rank 0 of 2; NULL unsets it. */
static const struct setting {
    const char *name, *value;
} bad_settings[] = {
    {"ALLMESH_RANK", "two"},     {"ALLMESH_RANK", "1.5"},        {"ALLMESH_RANK", "-1"},
    {"ALLMESH_RANK", "2"},       {"ALLMESH_RANK", NULL},         {"ALLMESH_SIZE", "0"},
    {"ALLMESH_SIZE", "2x"},      {"ALLMESH_SIZE", "4294967298"}, {"ALLMESH_SIZE", NULL},
    {"ALLMESH_TIMEOUT", "soon"}, {"ALLMESH_TIMEOUT", "nan"},     {"ALLMESH_TIMEOUT", "5 weeks"},
    {"ALLMESH_LINK", "pigeon"},
};

static void a_bad_setting_is_named(struct rank *self)
{
    const struct setting *bad = &bad_settings[self->round];
    describe("%s=%s", bad->name, bad->value ? bad->value : "(unset)");
    set("ALLMESH_RANK", "0");
    set("ALLMESH_SIZE", "2");
    set("ALLMESH_TIMEOUT", "1");
    if (bad->value)
        set(bad->name, bad->value);
    else
        unsetenv(bad->name);
    CHECK_STATUS(am_comm_init(NULL, &self->comm), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "%s", bad->name);
    if (bad->value)
        CHECK_SAYS(NULL, "%s", bad->value);
}

#define CLEARED(function, ...) \
    ON_PROCESSES(function, .unjoined = true, .configure = clear_environment, __VA_ARGS__)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLEARED(nothing_set_is_one_rank, .sizes = {1}, .rounds = 2),
        CLEARED(the_parent_names_the_job, .sizes = {1, 3}),
        CLEARED(address_and_secret_equal_the_options, .sizes = {3}, .rounds = 2),
        CLEARED(master_address_and_port_name_the_job, .sizes = {3}),
        CLEARED(options_win, .sizes = {2}),
        CLEARED(timeout_in_any_spelling, .sizes = {1}, .rounds = COUNT(tenths)),
        CLEARED(a_job_of_one_is_meant_or_refused, .sizes = {1}, .rounds = COUNT(mixtures)),
        CLEARED(a_bad_setting_is_named, .sizes = {1}, .rounds = COUNT(bad_settings)),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
