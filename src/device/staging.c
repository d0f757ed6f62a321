#include "device/staging.h"

#include <pthread.h>
#include <stdlib.h>

#include "device/driver.h"
#include "reduce/converted_view.h"

enum { BUFFER_BYTES = 1 << 20 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *spare_buffers[AM_DEVICE_KINDS]; /* each begins with a pointer to the next */

static const am_driver *driver_of(const struct am__staging *staging)
{
    return &am__backend_of(staging->device)->driver;
}

/* Keeps the first error, and returns whether there has been none. */
static bool check(struct am__staging *staging, const char *why)
{
    if (why && !staging->failed)
        am__set_error("%s device %d: %s", driver_of(staging)->name, staging->device.index, why);
    staging->failed |= why != NULL;
    return !staging->failed;
}

static char *take_buffer(struct am__staging *staging)
{
    const am_driver *driver = driver_of(staging);
    pthread_mutex_lock(&lock);
    char *buffer = spare_buffers[staging->device.kind];
    if (buffer)
        memcpy(&spare_buffers[staging->device.kind], buffer, sizeof(void *));
    pthread_mutex_unlock(&lock);
    if (!buffer)
        buffer =
            driver->allocate_staging
                ? driver->allocate_staging(driver->context, staging->device.index, BUFFER_BYTES)
                : aligned_alloc(AM__LINE, BUFFER_BYTES);
    check(staging, buffer ? NULL : "there is no host memory to stage through");
    return buffer;
}

static void return_buffer(const struct am__staging *staging, char *buffer)
{
    pthread_mutex_lock(&lock);
    memcpy(buffer, &spare_buffers[staging->device.kind], sizeof(void *));
    spare_buffers[staging->device.kind] = buffer;
    pthread_mutex_unlock(&lock);
}

/* One call of the driver takes all whole runs up to the end of the innermost dimension. */
static bool copy_runs(const struct am__view *view, size_t offset, size_t bytes, char *buffer,
                      bool to_device)
{
    struct am__staging *staging = view->staging;
    const am_driver *driver = driver_of(staging);
    for (size_t done = 0, run, count; done < bytes && !staging->failed; done += run * count) {
        char *place = am__view_locate(view, offset + done, &run);
        run = am__min(run, bytes - done);
        size_t runs_left = view->shape[0] - (offset + done) / view->run % view->shape[0];
        count = run == view->run ? am__min((bytes - done) / run, runs_left) : 1;
        am_device_runs runs = {place, view->strides[0], buffer + done, run, count};
        check(staging, (to_device ? driver->copy_in : driver->copy_out)(
                           driver->context, staging->device.index, staging->stream, &runs));
    }
    /* After a failure too, as earlier copies may still be using the buffer. */
    return check(staging, driver->fence(driver->context, staging->device.index, staging->stream));
}

/* Between a view and `host`, through a buffer that the view's driver can use. */
static bool transfer(const struct am__view *view, size_t offset, size_t bytes, char *host,
                     bool to_device)
{
    char *buffer = view->staging->failed ? NULL : take_buffer(view->staging);
    if (!buffer)
        return false;
    for (size_t done = 0, part; done < bytes && !view->staging->failed; done += part) {
        part = am__min(bytes - done, BUFFER_BYTES);
        if (to_device)
            memcpy(buffer, host + done, part);
        if (copy_runs(view, offset + done, part, buffer, to_device) && !to_device)
            memcpy(host + done, buffer, part);
    }
    return_buffer(view->staging, buffer);
    return !view->staging->failed;
}

static void copy_views(const struct am__view *to, const struct am__view *from, size_t offset,
                       size_t bytes)
{
    struct am__staging *staging = to->staging ? to->staging : from->staging;
    char *bounce = staging->failed ? NULL : take_buffer(staging);
    if (!bounce)
        return;
    for (size_t end = offset + bytes, part; offset < end; offset += part) {
        part = am__min(end - offset, BUFFER_BYTES);
        if (am__view_read(from, offset, part, bounce))
            am__view_write(to, offset, part, bounce);
    }
    return_buffer(staging, bounce);
}

static const struct am__staging_ops ops = {transfer, copy_views};

am_status am__layout_staged(struct am__layout *layout, const am_tensor *tensor, bool written,
                            struct am__staging *staging, void *stream)
{
    const char *role = written ? "out" : "in";
    if (AM__LIKELY(!tensor || tensor->device.kind == AM_DEVICE_CPU))
        return (written ? am__layout_output : am__layout_input)(layout, tensor, role);
    am_tensor addresses = *tensor;
    addresses.device = (am_device){AM_DEVICE_CPU, 0};
    AM__TRY((written ? am__layout_output : am__layout_input)(layout, &addresses, role));
    *staging = (struct am__staging){&ops, tensor->device, stream, false};
    AM__TRY(am__check_device(tensor->device));
    layout->staging = staging;
    layout->dense = false;
    return AM_OK;
}

am_status am_tensor_copy(const am_tensor *in, const am_tensor *out)
{
    struct am__layout source, target;
    struct am__staging stagings[2] = {0};
    AM__TRY(am__layout_staged(&source, in, false, &stagings[0], NULL));
    AM__TRY(am__layout_staged(&target, out, true, &stagings[1], NULL));
    am_tensor wanted = *in;
    bool converts = am__converts(in->dtype, out->dtype);
    wanted.dtype = converts ? out->dtype : in->dtype;
    AM__TRY(am__check_shape("out", out, &wanted));
    struct am__conversion conversion;
    if (converts) {
        AM__CHECK_ARG(!am__overlap(&source, &target), "in and out overlap");
        AM__TRY(am__convert_layout(&source, &conversion, in->dtype, out->dtype));
        am__view_copy_all(&target, &source);
    } else {
        AM__TRY(am__layout_copy(&target, &source));
    }
    return stagings[0].failed || stagings[1].failed ? AM_ERR_DEVICE : AM_OK;
}
