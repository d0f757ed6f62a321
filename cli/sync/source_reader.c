#include "sync/source_reader.h"

#include <errno.h>
#include <fcntl.h>

#include "sync/file_io.h"

struct source_reader source_open(const char *source, const struct manifest *manifest,
                                 struct first_error *error)
{
    struct source_reader reader = {source, error, .folder = -1, .file = -1};
    if (S_ISDIR(manifest_next(manifest, NULL)->mode) &&
        (reader.folder = open(source, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0)
        set_error_errno(error, "cannot read %s", source);
    return reader;
}

void source_close(struct source_reader *reader)
{
    close_file(&reader->file);
    close_file(&reader->folder);
}

static bool fail(const struct source_reader *reader, bool has_changed)
{
    const char *slash = reader->folder < 0 ? "" : "/", *name = *slash ? reader->entry->name : "";
    return has_changed
               ? set_error(reader->error, "%s%s%s changed under way", reader->source, slash, name)
               : set_error_errno(reader->error, "cannot read %s%s%s", reader->source, slash, name);
}

static bool open_entry(struct source_reader *reader, const struct entry *entry)
{
    if (reader->error->text[0] || reader->entry == entry)
        return !reader->error->text[0];
    close_file(&reader->file);
    reader->entry = entry;
    int flags = O_RDONLY | O_NONBLOCK | O_CLOEXEC;
    reader->file = reader->folder < 0 ? open(reader->source, flags)
                                      : openat(reader->folder, entry->name, flags);
    return reader->file >= 0 || fail(reader, false);
}

static bool check_read(const struct source_reader *reader, bool was_read)
{
    struct stat status;
    if (!was_read)
        return fail(reader, errno == ENODATA);
    return (fstat(reader->file, &status) == 0 &&
            same_stamp(stamp_of(&status), reader->entry->stamp)) ||
           fail(reader, true);
}

void source_digest(struct source_reader *reader, struct batch *batch, size_t index)
{
    const struct piece *piece = &batch->pieces[index];
    bool is_compared = has_piece(&batch->compared, index);
    bool may_be_hole = piece->bytes.length && is_sparse(piece->entry);
    if (!(is_compared || may_be_hole) || !open_entry(reader, piece->entry))
        return;
    bool hole = may_be_hole && is_hole(reader->file, piece->bytes);
    if (hole)
        add_piece(&batch->source.holes, index);
    check_read(reader, !is_compared || digest_range(reader->file, piece->bytes, hole,
                                                    &batch->source.digests[index]));
}

/* The digest also shows a write through a mapping, which may leave the stamp as it was. */
bool source_read(struct source_reader *reader, const struct batch *batch, size_t index, void *to)
{
    const struct piece *piece = &batch->pieces[index];
    return open_entry(reader, piece->entry) &&
           check_read(reader, read_range(reader->file, to, piece->bytes)) &&
           (!has_piece(&batch->compared, index) ||
            XXH128_isEqual(XXH3_128bits(to, piece->bytes.length), batch->source.digests[index]) ||
            fail(reader, true));
}
