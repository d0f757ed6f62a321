#include "trace/write.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

void am__write_trace_text(FILE *file, const char *text, size_t bytes)
{
    if (ferror(file))
        return;
    /* The kernel sends SIGXFSZ to the thread that writes, so that thread can take it back. */
    sigset_t too_large, before;
    sigemptyset(&too_large);
    sigaddset(&too_large, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &too_large, &before);
    bool failed = fwrite(text, 1, bytes, file) < bytes;
    if (failed && errno == EFBIG)
        sigtimedwait(&too_large, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
