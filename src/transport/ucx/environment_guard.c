#include "transport/ucx/environment_guard.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucs/debug/debug.h>
#include <ucs/debug/log_def.h>
#include <unistd.h>

static _Thread_local char *warnings;
static _Thread_local size_t warnings_room;
static bool hides_messages;

void collect_warnings(char *text, size_t room)
{
    warnings = text;
    warnings_room = room;
}

static ucs_log_func_rc_t note_message(const char *file, unsigned line, const char *function,
                                      ucs_log_level_t level,
                                      const ucs_log_component_config_t *component,
                                      const char *format, va_list arguments)
{
    (void)file, (void)line, (void)function, (void)component;
    if (level == UCS_LOG_LEVEL_FATAL)
        return UCS_LOG_FUNC_RC_CONTINUE;
    if (warnings && level <= UCS_LOG_LEVEL_WARN) {
        char message[256];
        va_list copy; /* the next handler needs them too */
        size_t used = strlen(warnings);
        va_copy(copy, arguments);
        vsnprintf(message, sizeof message, format, copy);
        va_end(copy);
        snprintf(warnings + used, warnings_room - used, "; %s", message);
    }
    return hides_messages ? UCS_LOG_FUNC_RC_STOP : UCS_LOG_FUNC_RC_CONTINUE;
}

/* Reading or writing a descriptor of O_PATH fails with EBADF, as on a closed one. */
void reserve_standard_streams(void)
{
    int descriptor;
    do
        descriptor = open("/", O_PATH | O_CLOEXEC);
    while (descriptor >= 0 && descriptor <= STDERR_FILENO);
    if (descriptor >= 0)
        close(descriptor);
}

static const struct link_map *library_of(const void *symbol)
{
    struct link_map *library = NULL;
    dladdr1(symbol, &(Dl_info){0}, (void **)&library, RTLD_DL_LINKMAP);
    return library;
}

/* The loader lists libraries in the order of loading. */
static bool ucx_came_with_this_module(void)
{
    static const char here = 0;
    const struct link_map *ucx = library_of((const void *)ucs_debug_disable_signal);
    const struct link_map *library = library_of(&here);
    while (library && library != ucx)
        library = library->l_next;
    return library;
}

/* Disabling a signal puts back the handler that UCX found. */
__attribute__((constructor)) static void undo_ucx_defaults(void)
{
    bool is_ours = ucx_came_with_this_module();
    hides_messages = is_ours && !getenv("UCX_LOG_LEVEL");
    ucs_log_push_handler(note_message);
    if (!is_ours)
        return;
    if (!getenv("UCX_DEBUG_SIGNO"))
        ucs_debug_disable_signal(SIGHUP);
    if (getenv("UCX_HANDLE_ERRORS") || getenv("UCX_ERROR_SIGNALS"))
        return;
    ucs_debug_disable_signal(SIGILL);
    ucs_debug_disable_signal(SIGSEGV);
    ucs_debug_disable_signal(SIGBUS);
    ucs_debug_disable_signal(SIGFPE);
}
