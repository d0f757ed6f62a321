#include "reduce/converted_view.h"

#include <stdlib.h>

#include "reduce/convert.h"

enum { HOST_BOUNCE = 4096, DEVICE_BOUNCE = 256 << 10 };

static const struct am__conversion *conversion_of(const struct am__view *view)
{
    return (const struct am__conversion *)view->staging;
}

static void find_real_view(struct am__view *real, const struct am__view *view)
{
    const struct am__conversion *conversion = conversion_of(view);
    ptrdiff_t shown = (ptrdiff_t)am__width(conversion->shown);
    ptrdiff_t stored = (ptrdiff_t)am__width(conversion->stored);
    AM__ASSUME(shown > 0);
    *real = *view;
    real->base = conversion->origin + (view->base - conversion->origin) / shown * stored;
    real->bytes = view->bytes / (size_t)shown * (size_t)stored;
    real->run = view->run / (size_t)shown * (size_t)stored;
    for (int d = 0; d < view->ndim; d++)
        real->strides[d] = view->strides[d] / shown * stored;
    real->staging = conversion->device;
    if (!real->staging && real->run == real->bytes)
        real->ndim = 0;
}

/* False if the device has failed. */
static bool convert_part(const struct am__conversion *conversion, const struct am__view *real,
                         size_t offset, size_t count, char *host, char *bounce, bool writes)
{
    size_t bytes = count * am__width(conversion->stored);
    char *place = am__view_piece(real, offset, bytes);
    if (writes) {
        am__convert(conversion->stored, place ? place : bounce, conversion->shown, host, count);
        if (!place)
            am__view_write(real, offset, bytes, bounce);
        return true;
    }
    if (!place && !am__view_read(real, offset, bytes, bounce))
        return false;
    am__convert(conversion->shown, host, conversion->stored, place ? place : bounce, count);
    return true;
}

static bool transfer(const struct am__view *view, size_t offset, size_t bytes, char *host,
                     bool writes)
{
    const struct am__conversion *conversion = conversion_of(view);
    size_t shown = am__width(conversion->shown), stored = am__width(conversion->stored);
    AM__ASSUME(shown > 0 && stored > 0);
    struct am__view real;
    find_real_view(&real, view);
    /* Each part costs a device a fence, so there a larger buffer pays. */
    _Alignas(AM__LINE) char small[HOST_BOUNCE];
    char *large = real.staging && bytes > HOST_BOUNCE ? malloc(DEVICE_BOUNCE) : NULL;
    size_t most = real.ndim == 0 ? SIZE_MAX : (large ? DEVICE_BOUNCE : HOST_BOUNCE) / stored;
    bool works = true;
    for (size_t done = 0, all = bytes / shown, count; done < all && works; done += count) {
        count = am__min(all - done, most);
        works = convert_part(conversion, &real, (offset / shown + done) * stored, count,
                             host + done * shown, large ? large : small, writes);
    }
    free(large);
    return works;
}

static void copy_views(const struct am__view *to, const struct am__view *from, size_t offset,
                       size_t bytes)
{
    _Alignas(AM__LINE) char bounce[HOST_BOUNCE];
    if (to->ndim == 0) {
        am__view_read(from, offset, bytes, to->base + offset);
        return;
    }
    if (from->ndim == 0) {
        am__view_write(to, offset, bytes, from->base + offset);
        return;
    }
    for (size_t end = offset + bytes, part; offset < end; offset += part) {
        part = am__min(end - offset, sizeof bounce);
        if (am__view_read(from, offset, part, bounce))
            am__view_write(to, offset, part, bounce);
    }
}

static bool rescale(ptrdiff_t *bytes, size_t from_width, size_t to_width)
{
    return !__builtin_mul_overflow(*bytes / (ptrdiff_t)from_width, to_width, bytes);
}

am_status am__convert_layout(struct am__layout *layout, struct am__conversion *conversion,
                             am_dtype stored, am_dtype shown)
{
    static const struct am__staging_ops ops = {transfer, copy_views};
    *conversion =
        (struct am__conversion){{.ops = &ops}, layout->staging, stored, shown, layout->base};
    size_t width = am__width(shown);
    ptrdiff_t bytes = (ptrdiff_t)layout->bytes;
    bool fits = rescale(&bytes, layout->width, width);
    for (int d = 0; d < layout->ndim; d++)
        fits &= rescale(&layout->strides[d], layout->width, width);
    AM__CHECK_ARG(fits, "as %s, the tensor would span more bytes than an address space holds",
                  am_dtype_name(shown));
    layout->bytes = (size_t)bytes;
    layout->width = width;
    layout->staging = &conversion->staging;
    layout->dense = false;
    return AM_OK;
}
