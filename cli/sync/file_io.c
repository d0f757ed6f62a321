#include "sync/file_io.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "console.h"

enum { BLOCK = 4096, BUFFER_BYTES = 32 * BLOCK /* stays in the cache */ };

static char buffer[BUFFER_BYTES] __attribute__((aligned(64)));

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* What the buffer takes of a range, from `done` on. */
static am_range part_of(am_range bytes, size_t done)
{
    return (am_range){bytes.start + done, smaller(bytes.length - done, BUFFER_BYTES)};
}

static bool has_moved(ssize_t moved, size_t *done)
{
    if (moved == 0)
        errno = ENODATA;
    *done += moved > 0 ? (size_t)moved : 0;
    return moved > 0;
}

bool read_range(int file, void *to, am_range bytes)
{
    for (size_t done = 0; done < bytes.length;) {
        off_t at = (off_t)(bytes.start + done);
        if (!has_moved(pread(file, (char *)to + done, bytes.length - done, at), &done))
            return false;
    }
    return true;
}

bool write_range(int file, const void *from, am_range bytes)
{
    for (size_t done = 0; done < bytes.length;) {
        off_t at = (off_t)(bytes.start + done);
        if (!has_moved(pwrite(file, (const char *)from + done, bytes.length - done, at), &done))
            return false;
    }
    return true;
}

/* With the file -1, of zeros. */
static bool digest_in_parts(int file, am_range bytes, XXH128_hash_t *digest)
{
    static XXH3_state_t *state;
    if (!state)
        state = allocated(XXH3_createState());
    if (file < 0)
        memset(buffer, 0, sizeof buffer);
    XXH3_128bits_reset(state);
    for (size_t done = 0; done < bytes.length; done += BUFFER_BYTES) {
        am_range part = part_of(bytes, done);
        if (file >= 0 && !read_range(file, buffer, part))
            return false;
        XXH3_128bits_update(state, buffer, part.length);
    }
    *digest = XXH3_128bits_digest(state);
    return true;
}

bool digest_range(int file, am_range bytes, bool may_be_hole, XXH128_hash_t *digest)
{
    static XXH128_hash_t of_zeros;
    static size_t zeros;
    if (!may_be_hole || !is_hole(file, bytes))
        return digest_in_parts(file, bytes, digest);
    if (zeros != bytes.length)
        digest_in_parts(-1, bytes, &of_zeros);
    zeros = bytes.length;
    *digest = of_zeros;
    return true;
}

static bool is_zero(const char *data, size_t length)
{
    return !data[0] && memcmp(data, data + 1, length - 1) == 0;
}

bool write_sparsely(int file, const void *from, am_range bytes)
{
    const char *data = from;
    size_t run = 0; /* where the blocks begin that are still to be written */
    for (size_t at = 0, length; at < bytes.length; at += length) {
        length = smaller(bytes.length - at, BLOCK - (bytes.start + at) % BLOCK);
        if (!is_zero(data + at, length))
            continue;
        if (!write_range(file, data + run, (am_range){bytes.start + run, at - run}))
            return false;
        run = at + length;
    }
    return write_range(file, data + run, (am_range){bytes.start + run, bytes.length - run});
}

/* Where data next begins, or `end`. */
static size_t next_data(int file, size_t from, size_t end)
{
    off_t at = lseek(file, (off_t)from, SEEK_DATA);
    return at >= 0 ? smaller((size_t)at, end) : errno == ENXIO ? end : from;
}

static bool copy_sparsely(int from, int to, am_range bytes)
{
    size_t end = bytes.start + bytes.length;
    for (size_t at = bytes.start; at < end && (at = next_data(from, at, end)) < end;
         at += BUFFER_BYTES) {
        am_range part = part_of(bytes, at - bytes.start);
        if (!read_range(from, buffer, part) || !write_sparsely(to, buffer, part))
            return false;
    }
    return true;
}

bool copy_range(int from, int to, am_range bytes, bool sparsely)
{
    if (sparsely)
        return copy_sparsely(from, to, bytes);
    off_t at = (off_t)bytes.start;
    if (lseek(to, at, SEEK_SET) < 0)
        return false;
    for (size_t done = 0; done < bytes.length;)
        if (!has_moved(sendfile(to, from, &at, bytes.length - done), &done))
            return false;
    return true;
}

bool zero_range(int file, am_range bytes)
{
    if (fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)bytes.start,
                  (off_t)bytes.length) == 0)
        return true;
    memset(buffer, 0, sizeof buffer);
    for (size_t done = 0; done < bytes.length; done += BUFFER_BYTES)
        if (!write_range(file, buffer, part_of(bytes, done)))
            return false;
    return true;
}

bool is_hole(int file, am_range bytes)
{
    size_t end = bytes.start + bytes.length;
    return next_data(file, bytes.start, end) == end && lseek(file, 0, SEEK_END) >= (off_t)end;
}

/* Few blocks are only a hint, as a file system may compress. */
uint64_t data_bytes_of(const char *path, const struct stat *status)
{
    size_t size = S_ISREG(status->st_mode) ? (size_t)status->st_size : 0, data = 0;
    int file = (size_t)status->st_blocks * S_BLKSIZE < size
                   ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                   : -1;
    if (file < 0)
        return size;
    for (size_t at = 0, end; (at = next_data(file, at, size)) < size; at = end) {
        off_t hole = lseek(file, (off_t)at, SEEK_HOLE);
        end = hole > (off_t)at ? smaller((size_t)hole, size) : size;
        data += end - at;
    }
    close(file);
    return data;
}

void close_file(int *file)
{
    if (*file >= 0)
        close(*file);
    *file = -1;
}
