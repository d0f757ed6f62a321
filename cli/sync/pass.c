#include "sync/pass.h"

#include <stdlib.h>

#include "console.h"

static am_status sync_batches(struct pass *pass)
{
    struct batch *batch = &pass->batch;
    while (batch_next(batch, &pass->sync->manifest)) {
        TRY(compare_batch(pass));
        TRY(deliver_batch(pass));
        receiver_end_batch(pass->receiver);
        for (size_t i = 0; i < batch->count; i++)
            pass->earlier += batch->pieces[i].bytes.length;
        if (pass->sync->rank == 0)
            progress_bar_update(&pass->bar, pass->earlier);
    }
    return AM_OK;
}

am_status sync_files(struct sync *sync)
{
    struct pass *pass = allocated(calloc(1, sizeof *pass));
    pass->sync = sync;
    pass->receiver = receiver_create(&sync->destination, &pass->batch);
    pass->bar = progress_bar_start(sync->manifest.payload);
    if (sync->rank == 0)
        pass->reader = source_open(sync->source, &sync->manifest, &sync->error);
    am_status status = sync_batches(pass);
    receiver_finish(pass->receiver, status == AM_OK);
    if (sync->rank == 0) {
        source_close(&pass->reader);
        progress_bar_finish(&pass->bar);
    }
    free(pass);
    return status;
}
