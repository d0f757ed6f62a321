/* Calls each part that a build may leave out, and prints what it is told. */
#include <allmesh.h>
#include <allmesh/dlpack.h>
#include <stdio.h>

static void show(am_status status, const am_comm *comm)
{
    printf("%s: %s\n", am_status_name(status), am_error(comm));
}

int main(void)
{
    am_checkpoint *checkpoint;
    show(am_checkpoint_open("model.safetensors", &checkpoint), NULL);
    am_checkpoint_close(checkpoint);

    float value = 0;
    am_tensor tensor = am_vector(&value, 1, AM_F32);
    am_dlpack dlpack;
    show(am_tensor_to_dlpack(&tensor, &dlpack), NULL);

    am_transfer transfer = {.data = &value, .count = 1, .dtype = AM_F32};
    show(am_plan_init(1, sizeof value, 64, &transfer.plan), NULL);
    am_comm *comm;
    if (am_comm_init(NULL, &comm) != AM_OK)
        return 1;
    show(am_broadcast_chunked(comm, &transfer), comm);
    am_comm_destroy(comm);
    return 0;
}
