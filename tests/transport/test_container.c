/* The limits that containers set: little memory, a full /dev/shm, denied system calls, few
 * descriptors. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/contiguous_case.h"
#include "support/job.h"
#include "support/message.h"
#include "support/mounts.h"
#include "support/usage.h"

static void long_calls_work(struct rank *self)
{
    enum { BYTES = 4 << 20, LONG = 50000 };
    check_every_kind(self->comm, LONG, (struct arena){0});
    check_every_kind(self->comm, LONG, (struct arena){alloc_shared(self->comm, BYTES), BYTES});
    if (self->index < 2)
        message_run(self->comm,
                    self->index ? message_from(0, 0, BYTES, 1) : message_to(1, 0, BYTES, 1));
}

static void full_dev_shm(void **state)
{
    (void)state;
    static const char block[4096];
    mount_private("/dev/shm", "size=64k");
    int file = open("/dev/shm/filler", O_CREAT | O_WRONLY, 0600);
    while (write(file, block, sizeof block) > 0)
        continue;
    CHECK_EQUAL(errno, ENOSPC);
    close(file);
    run_job(&(struct job){long_calls_work, .sizes = {3}});
    CHECK(umount("/dev/shm") == 0);
}

static void all_are_killed(struct rank *self)
{
    am_comm *group = split(self->comm, 0, 0);
    alloc_shared(group, 1 << 20);
    check_usable(group);
    harness_barrier(self);
    become_victim_of_signal(self, SIGKILL, 0);
}

static void killed_while_joining(struct rank *self)
{
    self->options.size++;
    if (self->index == 0) {
        become_victim_of_signal(self, SIGKILL, 0.05);
        join(self);
    }
    pause_for(0.1);
}

static void no_file_is_left_after_kill(void **state)
{
    (void)state;
    static const char *const folders[] = {"/dev/shm", "/tmp", "/run"};
    for (int i = 0; i < COUNT(folders); i++)
        mount_private(folders[i], "size=64m");
    CHECK(chdir("/tmp") == 0);
    run_job(&(struct job){all_are_killed, .sizes = {3}});
    run_job(&(struct job){killed_while_joining, .sizes = {2}, .unjoined = true});
    CHECK(chdir("/") == 0);
    for (int i = 0; i < COUNT(folders); i++) {
        describe("%s", folders[i]);
        CHECK_EQUAL(count_entries(folders[i]), 0);
        CHECK(umount(folders[i]) == 0);
    }
}

enum { LIMIT = 32 << 20 }; /* of the mock cgroup */

static void fills_the_limit_and_is_refused(struct rank *self)
{
    enum { MOST = 1000 };
    void *parts[MOST];
    am_comm *groups[MOST];
    int count = 0;
    while (count < MOST - 1 && am_alloc(self->comm, LIMIT / 10, &parts[count]) == AM_OK)
        count++;
    CHECK_SAYS(self->comm, "memory limit");
    CHECK(count >= 3 && count <= 4);
    while (count)
        am_free(self->comm, parts[--count]);
    while (count < MOST - 1 && am_comm_split(self->comm, 0, 0, &groups[count]) == AM_OK)
        count++;
    CHECK_SAYS(self->comm, "memory limit");
    CHECK(count > 0);
    CHECK_BELOW(shared_file_bytes(), LIMIT + (1 << 16));
    while (count)
        am_comm_destroy(groups[--count]);
    check_usable(self->comm);
}

static void counts_what_else_the_cgroup_holds(struct rank *self)
{
    void *part;
    CHECK_STATUS(am_alloc(self->comm, 8 << 20, &part), AM_ERR_MEMORY);
    CHECK_OK(am_alloc(self->comm, 1 << 20, &part));
}

/* Tells the mock cgroup's use, from when all ranks are here. */
static void set_use(struct rank *self, long bytes)
{
    char text[64];
    snprintf(text, sizeof text, "anon %ld\ntotal_rss %ld\n", bytes, bytes);
    harness_barrier(self);
    if (self->index == 0)
        CHECK(write_file("memory.stat", text) && write_file("memory/memory.stat", text));
    harness_barrier(self);
}

/* Only rank 1 needs new slots: for a broadcast, or for a message to a new peer. */
static am_status call_for_slots(struct rank *self, char *data, size_t bytes)
{
    if (self->round == 0)
        return am_broadcast(self->comm, data, bytes, AM_U8, 1);
    return self->index == 1 ? am_send(self->comm, data, 1, AM_U8, 0, 0)
                            : am_recv(self->comm, data, 1, AM_U8, AM_ANY_SOURCE, 0);
}

static void a_shortage_in_a_call_fails_everywhere(struct rank *self)
{
    enum { BYTES = 1 << 20 };
    char *data = allocate(BYTES);
    set_use(self, LIMIT);
    size_t before = shared_file_bytes();
    harness_barrier(self);
    check_usable(self->comm);
    CHECK_STATUS(call_for_slots(self, data, BYTES), AM_ERR_MEMORY);
    CHECK_SAYS(self->comm, "rank 1 cannot reserve");
    CHECK_SAYS(self->comm, "memory limit");
    check_stuck(self->comm, AM_ERR_MEMORY);
    CHECK_EQUAL(shared_file_bytes(), before);

    set_use(self, 1);
    am_comm *again = shrink_without(self->comm, 0, 30);
    check_every_kind(again, 50000, (struct arena){0});
    am_comm_destroy(again);
    free(data);
}

static void memory_limit(void **state)
{
    (void)state;
    mount_private("/sys/fs/cgroup", "size=64k");
    CHECK(chdir("/sys/fs/cgroup") == 0 && mkdir("memory", 0700) == 0);
    CHECK(write_file("memory.max", "33554432\n") && write_file("memory.swap.max", "0\n") &&
          write_file("memory/memory.limit_in_bytes", "33554432\n") &&
          write_file("memory/memory.memsw.limit_in_bytes", "33554432\n"));
    run_job(&(struct job){fills_the_limit_and_is_refused, .sizes = {2}});
    CHECK(write_file("memory.stat", "anon 26000000\nfile 7000000\nshmem 0\n") &&
          write_file("memory/memory.stat", "total_cache 7000000\ntotal_rss 26000000\n"));
    run_job(&(struct job){counts_what_else_the_cgroup_holds, .sizes = {2}});
    for (int threads = 0; threads < 2; threads++)
        run_job(&(struct job){a_shortage_in_a_call_fails_everywhere, threads, .sizes = {2, 5},
                              .rounds = 2, .options.always_copy = true});
    CHECK(chdir("/") == 0 && umount("/sys/fs/cgroup") == 0);
}

static void install_filter(struct sock_fprog filter)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
        skip_because("seccomp filters are not available here");
}

/* As gVisor does: fallocate takes no flags. */
static void deny_hole_punching(struct rank *self)
{
    (void)self;
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fallocate, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EOPNOTSUPP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    install_filter((struct sock_fprog){COUNT(rules), rules});
}

static void memory_is_reused_without_holes(struct rank *self)
{
    for (int cycle = 0; cycle < 40; cycle++) {
        am_comm *group = split(self->comm, 0, 0);
        memset(alloc_shared(group, 1 << 20), 0xFF, 1 << 20);
        check_usable(group);
        am_comm_destroy(group);
    }
    CHECK_BELOW(shared_file_bytes(), 32 << 20);
}

static void deny(long call)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    install_filter((struct sock_fprog){COUNT(rules), rules});
    CHECK(syscall(call, 0, 0, 0, 0, 0, 0) == -1 && errno == EPERM);
}

/* On every rank, or in odd rounds on one alone. */
static void deny_cross_memory_attach(struct rank *self)
{
    if (self->round % 2 == 0 || self->index == 1) {
        deny(SYS_process_vm_readv);
        deny(SYS_process_vm_writev);
    }
}

/* Older container profiles refuse the calls that they have never heard of. */
static void deny_recent_calls(struct rank *self)
{
    /* Older headers lack these numbers, which are the same on every architecture. */
    enum { PIDFD_OPEN = 434, PIDFD_GETFD = 438, FUTEX_WAITV = 449 };
    (void)self;
    deny(PIDFD_OPEN);
    deny(PIDFD_GETFD);
    deny(FUTEX_WAITV);
}

static void works_and_notices_a_death(struct rank *self)
{
    long_calls_work(self);
    harness_barrier(self);
    if (self->index == 0)
        become_victim_of_signal(self, SIGKILL, 0);
    CHECK_STATUS(am_barrier(self->comm), AM_ERR_DEAD);
    CHECK_BELOW(now() - event_time(), 1);
}

static void without_proc(void **state)
{
    (void)state;
    if (SANITIZED)
        skip_because("a sanitizer needs /proc");
    mount_private("/proc", "size=64k");
    run_job(&(struct job){works_and_notices_a_death, .sizes = {2}});
    CHECK(umount("/proc") == 0);
}

static void limit_descriptors(struct rank *self)
{
    (void)self;
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024}) == 0);
}

static void many_ranks_split_and_allocate(struct rank *self)
{
    am_comm *row = split(self->comm, self->index / 8, 0);
    am_comm *column = split(self->comm, self->index % 8, 0);
    struct arena arena = {alloc_shared(self->comm, 1 << 18), 1 << 18};
    check_every_kind(self->comm, 3, (struct arena){0});
    check_every_kind(self->comm, 40, arena);
    check_every_kind(row, 500, arena);
    check_usable(column);
    am_comm_destroy(row);
    am_comm_destroy(column);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_PROCESSES(long_calls_work, .sizes = {3}, .rounds = 2,
                     .configure = deny_cross_memory_attach),
        ON_PROCESSES(works_and_notices_a_death, .sizes = {2}, .configure = deny_recent_calls),
        ON_BOTH(many_ranks_split_and_allocate, .sizes = {SANITIZED ? 20 : 64},
                .configure = limit_descriptors, .options.chunk_bytes = 128),
        ON_PROCESSES(memory_is_reused_without_holes, .sizes = {2}, .configure = deny_hole_punching),
        cmocka_unit_test(memory_limit),
        cmocka_unit_test(without_proc),
        cmocka_unit_test(full_dev_shm),
        cmocka_unit_test(no_file_is_left_after_kill),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
