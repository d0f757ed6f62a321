#include "sync/free_space.h"

#include <fcntl.h>

#include "units.h"

bool has_room_for(struct destination *destination, const struct staging *staging, uint64_t bytes)
{
    uint64_t free_bytes = staging_free_bytes(staging);
    return bytes <= free_bytes ||
           set_error(destination->error,
                     "no space left on %s %s: %s are needed, and %s are free; unfinished "
                     "files wait in its %s, which may be deleted",
                     staging == destination->stagings ? "the disk of" : "a file system mounted in",
                     destination->path, bytes_text((double)bytes).text,
                     bytes_text((double)free_bytes).text, staging->name);
}

/* What a file takes, which for one with holes is less than its size. */
static int64_t bytes_at(int folder, const char *name)
{
    struct stat status;
    if (folder < 0 || fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(status.st_mode))
        return 0;
    int64_t allocated = status.st_blocks * S_BLKSIZE;
    return allocated < status.st_size ? allocated : status.st_size;
}

static void count_file(struct destination *destination, const struct entry *entry, bool has_size)
{
    struct place place = destination_place(destination, entry, false);
    struct staging *staging = &destination->stagings[place.staging];
    char partial[PARTIAL_NAME_BYTES];
    int64_t held = 0;
    if (staging->has_partials) {
        partial_name(entry, partial);
        held = bytes_at(staging->folder, partial);
    }
    if (has_size && !held)
        return;
    int64_t with_both = staging->grown + (int64_t)entry->data_bytes - held;
    staging->peak = with_both > staging->peak ? with_both : staging->peak;
    staging->grown = with_both - bytes_at(place.parent, place.name);
}

void check_free_space(struct destination *destination)
{
    size_t index = 0;
    for (const struct entry *entry = NULL; (entry = manifest_next(destination->manifest, entry));
         index++)
        if (S_ISREG(entry->mode))
            count_file(destination, entry, destination->has_size[index]);
    for (size_t i = 0; i < destination->staging_count; i++)
        has_room_for(destination, &destination->stagings[i],
                     (uint64_t)destination->stagings[i].peak);
}
