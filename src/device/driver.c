#include "device/driver.h"

#include <dlfcn.h>
#include <pthread.h>

#include "os/cpu.h"
#include "os/memory_limit.h"
#include "os/module.h"
#include "os/process.h"
#include "util/sized.h"

#define CUDA_MODULE "liballmesh_cuda.so"

enum { FIRST_REGISTERED = 16, REMEMBERED_INDICES = 64 };

struct kind {
    _Atomic bool ready; /* set last, and then the backend never changes */
    struct am__backend backend;
    _Atomic uint64_t known_indices; /* describing a device can be slow */
};

static struct kind kinds[AM_DEVICE_KINDS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

am_status am_driver_register(const am_driver *given, am_device_kind *kind)
{
    am_driver driver;
    AM__TRY(am__read_sized(&driver, sizeof driver, AM__SIZE_THROUGH(am_driver, allocate_staging),
                           given, "am_driver"));
    AM__CHECK_ARG(kind && driver.name && driver.copy_in && driver.copy_out && driver.fence,
                  kind ? "a driver needs a name, copy_in, copy_out and fence" : "kind is NULL");
    pthread_mutex_lock(&lock);
    int unused = FIRST_REGISTERED;
    while (unused < AM_DEVICE_KINDS && kinds[unused].ready)
        unused++;
    if (unused < AM_DEVICE_KINDS) {
        kinds[unused].backend.driver = driver;
        kinds[unused].ready = true;
        *kind = (am_device_kind)unused;
    }
    pthread_mutex_unlock(&lock);
    return unused < AM_DEVICE_KINDS
               ? AM_OK
               : am__fail(AM_ERR_ARGUMENT, "up to %d drivers can be registered",
                          AM_DEVICE_KINDS - FIRST_REGISTERED);
}

static am_status load_cuda(struct kind *kind)
{
    const struct am__backend *backend = am__load_module(CUDA_MODULE, "am_backend");
    if (!backend)
        return am__fail(AM_ERR_UNSUPPORTED, "cannot load the CUDA module: %s", dlerror());
    if (backend->version != AM__BACKEND_VERSION)
        return am__fail(AM_ERR_UNSUPPORTED, CUDA_MODULE " is of another version of allmesh");
    pthread_mutex_lock(&lock);
    if (!kind->ready) {
        kind->backend = *backend;
        kind->ready = true;
    }
    pthread_mutex_unlock(&lock);
    return AM_OK;
}

static am_status find_kind(am_device_kind number, struct kind **kind)
{
    bool in_range = number > AM_DEVICE_CPU && number < AM_DEVICE_KINDS;
    *kind = &kinds[in_range ? number : 0];
    if ((*kind)->ready)
        return AM_OK;
    return number == AM_DEVICE_CUDA
               ? load_cuda(*kind)
               : am__fail(AM_ERR_ARGUMENT, "no driver is registered for devices of kind %d",
                          number);
}

static am_status describe_host(int index, am_device_info *info)
{
    AM__CHECK_ARG(index == 0, "there is no CPU %d: a host is one device", index);
    struct am__cpus cpus;
    am__process_cpus_read(&cpus);
    *info = (am_device_info){.memory_bytes = am__memory_bytes(),
                             .compute_units = am__cpus_count(&cpus)};
    am__processor_name(info->name, sizeof info->name);
    return AM_OK;
}

am_status am_device_describe(am_device device, am_device_info *info)
{
    struct kind *kind;
    AM__CHECK_ARG(info, "info is NULL");
    if (device.kind == AM_DEVICE_CPU)
        return describe_host(device.index, info);
    AM__TRY(find_kind(device.kind, &kind));
    const am_driver *driver = &kind->backend.driver;
    *info = (am_device_info){.device = device};
    strncpy(info->name, driver->name, sizeof info->name - 1);
    const char *why = device.index < 0   ? "the index is negative"
                      : driver->describe ? driver->describe(driver->context, device.index, info)
                                         : NULL;
    return why ? am__fail(AM_ERR_DEVICE, "%s device %d: %s", driver->name, device.index, why)
               : AM_OK;
}

am_status am__check_device(am_device device)
{
    struct kind *kind;
    AM__TRY(find_kind(device.kind, &kind));
    uint64_t bit = (unsigned)device.index < REMEMBERED_INDICES ? UINT64_C(1) << device.index : 0;
    if (kind->known_indices & bit)
        return AM_OK;
    AM__TRY(am_device_describe(device, &(am_device_info){0}));
    kind->known_indices |= bit;
    return AM_OK;
}

const struct am__backend *am__backend_of(am_device device)
{
    return &kinds[device.kind].backend;
}
