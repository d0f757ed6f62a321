/* What a simulated descriptor refers to: a socket, a poller, a wakeup or shared memory. Each of
 * those begins with a struct file. None is ever freed, as a run is one short process. */
#pragma once

#include <sys/epoll.h>

#include "sim/kernel/process.h"

struct file_ops {
    uint32_t (*events)(struct file *file); /* those of epoll that hold now */
    void (*close)(struct file *file, struct process *process);
};

struct file {
    const struct file_ops *ops;
    struct process *owner; /* that opened it last; NULL before */
    struct watch *watches; /* its entries in pollers */
    bool is_polled;        /* a thread may be in am__poll for it */
};

/* False, with errno set, while the current process is short of descriptors. */
bool can_open_file(void);
/* Gives it the current process's lowest free descriptor. */
int open_file(struct file *file);
/* The run fails if the descriptor is not open, or with `ops` if it is of another kind. */
void *file_at(int descriptor, const struct file_ops *ops);
void close_file(int descriptor);
void close_all_files(struct process *process);
int count_files(const struct process *process);

/* In os/poller.c. The first wakes those who wait for the events that now hold. */
void file_changed(struct file *file);
void remove_watches(struct file *file);
