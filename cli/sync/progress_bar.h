/* Progress on standard error: a bar on a terminal, and elsewhere a line every few seconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress_bar {
    uint64_t total, done, done_when_shown;
    double shown, rate;
    bool on_terminal, drawn;
};

struct progress_bar progress_bar_start(uint64_t total);
void progress_bar_update(struct progress_bar *bar, uint64_t done);
void progress_bar_finish(struct progress_bar *bar);
