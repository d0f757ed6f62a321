/* Coroutines that stand in for threads. Each has a stack, thread-local variables and errno of its
 * own, and shares a copy of the library's static variables with the others of its process. */
#pragma once

#include <setjmp.h>

struct coroutine {
    void (*run)(void); /* must not return */
    char *statics;     /* from new_statics */
    char *stack;       /* NULL until it first runs */
    char *thread_locals;
    int error;
    jmp_buf context;
};

/* The library's static variables as a new process has them. */
char *new_statics(void);

/* Runs it until it suspends itself. Only the main stack calls this. */
void coroutine_resume(struct coroutine *coroutine);
void coroutine_suspend(struct coroutine *coroutine);
/* Lets a later coroutine have its stack. */
void coroutine_release(struct coroutine *coroutine);
