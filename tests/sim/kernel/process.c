#include "sim/kernel/process.h"

#include "sim/kernel/file.h"
#include "sim/kernel/scheduler.h"

enum { FIRST_PID = 5000 };

struct host hosts[AM_MAX_RANKS];
int living_processes, cpus_per_host = 64;

struct process *start_process(int host, void (*run)(void *), void *subject)
{
    static int started;
    struct process *process = allocate(sizeof *process);
    *process = (struct process){&hosts[host],         hosts[host].processes, started,
                                FIRST_PID + started,  new_statics(),         .slowness = 1,
                                .fault = kill_process};
    started++;
    hosts[host].index = host;
    hosts[host].processes = process;
    living_processes++;
    start_thread(process, run, subject)->is_main = true;
    return process;
}

void exit_process(void *subject)
{
    struct process *process = subject;
    if (process->ended)
        return;
    process->ended = sim_now;
    living_processes--;
    close_all_files(process);
    end_threads(process);
}

void kill_process(void *subject)
{
    struct process *process = subject;
    process->was_killed |= !process->ended;
    exit_process(process);
}

void stop_process(void *subject)
{
    struct process *process = subject;
    process->is_stopped = true;
    if (current && current->process == process)
        sleep_for(0);
}

void resume_process(void *subject)
{
    struct process *process = subject;
    process->is_stopped = false;
    release_held_threads(process);
}
