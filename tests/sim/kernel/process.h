/* Simulated hosts and processes, and the signals that a process can get. */
#pragma once

#include "sim/kernel/timer.h"

enum traffic_kind { JOINING, CONTROL, DATA, TRAFFIC_KINDS };

/* What a process has sent over TCP, handshakes aside. A message is one write, or the several that
 * it takes after a short one. */
struct traffic {
    int64_t messages, bytes, sockets;
};

struct host {
    int index;
    struct process *processes;
    struct socket *listeners;
    struct unix_socket *unix_listeners;
    int ports_used;
    int64_t sending_until, receiving_until; /* its link is busy */
    int64_t bytes_sent, bytes_received;     /* over that link, with the packets' headers */
    int64_t no_ports_until;                 /* connects fail */
    bool has_vanished;
    char *shared; /* the memory of its latest memfd */
    size_t shared_bytes;
};

struct process {
    struct host *host;
    struct process *next; /* on the host */
    int index;            /* in the order of starting */
    int pid;
    char *statics;
    struct thread *threads;
    struct file **files; /* by descriptor */
    int file_room;

    int64_t ended; /* when; 0 while it lives */
    bool was_killed, is_stopped;
    int slowness;                 /* multiplies the time that its code takes */
    int64_t calls_until_fault;    /* to os/ functions; 0: never */
    void (*fault)(void *process); /* that it then suffers; at first, kill_process */
    int64_t no_descriptors_until; /* opening one fails */

    struct traffic traffic[TRAFFIC_KINDS];
    int64_t lock_tests, failed_opens;
    int64_t time_on_data; /* see cpu_time.h */
};

extern struct host hosts[AM_MAX_RANKS];
extern int living_processes, cpus_per_host;

/* The process exits when `run` returns. */
struct process *start_process(int host, void (*run)(void *), void *subject);

/* These take a process, and suit call_at. A process may apply them to itself. */
void kill_process(void *subject);
void stop_process(void *subject);
void resume_process(void *subject);
void exit_process(void *subject);
