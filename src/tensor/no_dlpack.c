/* Stands in for dlpack.c in a build without DLPack's header, so its types stay incomplete here. */
#include "allmesh/tensor.h"
#include "util/error.h"

struct DLTensor;
struct am_dlpack;

static am_status built_out(void)
{
    return am__fail(AM_ERR_UNSUPPORTED, "this build has no DLPack views (ALLMESH_DLPACK is off)");
}

AM_API am_status am_tensor_from_dlpack(const struct DLTensor *dlpack, am_tensor *tensor)
{
    (void)dlpack, (void)tensor;
    return built_out();
}

AM_API am_status am_tensor_to_dlpack(const am_tensor *tensor, struct am_dlpack *dlpack)
{
    (void)tensor, (void)dlpack;
    return built_out();
}
