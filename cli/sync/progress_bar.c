#include "sync/progress_bar.h"

#include <stdio.h>
#include <unistd.h>

#include "clock.h"
#include "units.h"

enum { BAR_WIDTH = 24 };

struct progress_bar progress_bar_start(uint64_t total)
{
    return (struct progress_bar){
        .total = total, .shown = seconds_now(), .on_terminal = isatty(STDERR_FILENO)};
}

static void show(struct progress_bar *bar, double now)
{
    double latest = (double)(bar->done - bar->done_when_shown) / (now - bar->shown);
    double share = bar->total ? (double)bar->done / (double)bar->total : 1;
    bar->rate = bar->drawn ? 0.7 * bar->rate + 0.3 * latest : latest;
    long left = bar->rate > 0 ? (long)((double)(bar->total - bar->done) / bar->rate + 0.5) : 0;
    char line[128];
    snprintf(line, sizeof line, "%3d%%  %s of %s  %s/s  %ld:%02ld left", (int)(100 * share),
             bytes_text((double)bar->done).text, bytes_text((double)bar->total).text,
             bytes_text(bar->rate).text, left / 60, left % 60);
    int filled = (int)(share * BAR_WIDTH);
    if (bar->on_terminal)
        fprintf(stderr, "\r[%.*s%*s] %s\033[K", filled, "########################",
                BAR_WIDTH - filled, "", line);
    else
        fprintf(stderr, "%s\n", line);
    bar->shown = now;
    bar->done_when_shown = bar->done;
    bar->drawn = true;
}

void progress_bar_update(struct progress_bar *bar, uint64_t done)
{
    double now = seconds_now();
    bar->done = done;
    if (now - bar->shown >= (bar->on_terminal ? 0.1 : 2))
        show(bar, now);
}

void progress_bar_finish(struct progress_bar *bar)
{
    if (bar->done != bar->done_when_shown || (!bar->drawn && bar->done == bar->total))
        show(bar, seconds_now());
    if (bar->drawn && bar->on_terminal)
        fputc('\n', stderr);
}
