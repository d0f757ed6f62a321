/* A test double for rank 0 of allmesh sync. It lists a folder that holds one file of any name. */
#include <stdlib.h>
#include <string.h>

#include "console.h"
#include "sync/manifest.h"

enum { NAME_BYTES = 512, ENTRY_BYTES = sizeof(struct entry) + NAME_BYTES };

int main(int argc, char **argv)
{
    struct manifest manifest = {allocated(calloc(2, ENTRY_BYTES)), 2 * ENTRY_BYTES, .chunk = 1};
    struct entry *folder = (struct entry *)manifest.entries;
    struct entry *file = (struct entry *)(manifest.entries + ENTRY_BYTES);
    *folder = (struct entry){.mode = S_IFDIR | 0755, .name_bytes = NAME_BYTES};
    *file = (struct entry){.mode = S_IFREG | 0644, .name_bytes = NAME_BYTES};
    strncpy(manifest.entries + ENTRY_BYTES + sizeof *file, argv[argc - 1], NAME_BYTES - 1);

    am_comm *comm;
    am_status status = am_comm_init(NULL, &comm);
    if (status == AM_OK)
        status = manifest_share(&manifest, comm, &(struct first_error){0});
    am_comm_destroy(comm);
    free(manifest.entries);
    return status != AM_OK;
}
