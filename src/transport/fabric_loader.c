#include "transport/fabric_loader.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "os/module.h"

#define UCX_MODULE "liballmesh_ucx.so"

bool am__has_ucx(void)
{
    return am__load_module(UCX_MODULE, "am_fabric");
}

am_status am__start_ucx(struct am__loaded_fabric *module, char address[AM__FABRIC_ADDRESS_BYTES])
{
    const struct am__fabric *fabric = am__load_module(UCX_MODULE, "am_fabric");
    if (!fabric)
        return am__fail(AM_ERR_UNSUPPORTED, "cannot load the UCX module: %s", dlerror());
    if (fabric->version != AM__FABRIC_VERSION)
        return am__fail(AM_ERR_UNSUPPORTED, UCX_MODULE " is of another version of allmesh");
    char error[AM__FABRIC_ERROR_BYTES] = "";
    module->state = fabric->start(address, error);
    if (!module->state)
        return am__fail(AM_ERR_SYSTEM, "UCX cannot start: %s", error);
    module->fabric = fabric;
    return AM_OK;
}

void am__stop_fabric(struct am__loaded_fabric *module)
{
    if (module->fabric)
        module->fabric->stop(module->state);
    free(module->addresses);
    *module = (struct am__loaded_fabric){0};
}
