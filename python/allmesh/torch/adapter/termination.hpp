// torchrun ends the other ranks with SIGTERM when one fails. With ALLMESH_TRACE they should leave
// their last calls. Python's handlers cannot run while a call waits, so this one is the adapter's.
#pragma once

#include <semaphore.h>

#include <csignal>
#include <thread>

#include "group.hpp"

namespace allmesh
{

class Termination
{
  public:
    // Leaves a handler of the program's in place.
    static void watch()
    {
        static std::mutex mutex;
        std::lock_guard lock(mutex);
        struct sigaction action;
        sigaction(SIGTERM, nullptr, &action);
        if (owner == getpid() || (action.sa_handler != SIG_DFL && action.sa_handler != on_signal))
            return;
        sem_init(&signalled, 0, 0);
        std::thread([] {
            while (sem_wait(&signalled) != 0)
                continue;
            Group::save_traces();
            end();
        }).detach();
        owner = getpid();
        std::signal(SIGTERM, on_signal);
    }

  private:
    static inline std::atomic<pid_t> owner = 0;
    static inline sem_t signalled;

    static void end()
    {
        std::signal(SIGTERM, SIG_DFL);
        kill(getpid(), SIGTERM);
    }

    // A forked child has the handler, but not the thread.
    static void on_signal(int)
    {
        if (owner == getpid())
            sem_post(&signalled);
        else
            end();
    }
};

} // namespace allmesh
