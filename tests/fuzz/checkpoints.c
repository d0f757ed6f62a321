#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "checkpoint/gguf_builder.h"
#include "fuzz/targets.h"

enum { FIRST_PART, SECOND_PART, WHOLE, SAFETENSORS, RAW, FILES = SAFETENSORS };

static char folder[] = P_tmpdir "/allmesh-fuzz-XXXXXX", paths[FILES][sizeof folder + 32];

static void remove_files(void)
{
    for (int i = 0; i < FILES; i++)
        remove(paths[i]);
    rmdir(folder);
}

static void name_files(void)
{
    static const char *const names[] = {"m-00001-of-00002", "m-00002-of-00002", "m"};
    CHECK(mkdtemp(folder));
    for (int i = 0; i < FILES; i++)
        snprintf(paths[i], sizeof paths[i], "%s/%s.gguf", folder, names[i]);
    atexit(remove_files);
}

static struct gguf build_safetensors(void)
{
    struct gguf file = {0};
    put_string(&file, "{\"__metadata__\":{\"a\":\"b\\u00e9\",\"c\":[1,{}],\"d\":\"\"},"
                      "\"t\":{\"dtype\":\"F16\",\"shape\":[2,1],\"data_offsets\":[0,4]}}");
    put_u32(&file, 0);
    return file;
}

/* NOLINTNEXTLINE(misc-no-recursion): the library limits the depth */
static void walk(const am_metadata *value)
{
    if (value->text)
        CHECK(value->text[value->length] == '\0');
    for (size_t i = 0; value->kind == AM_METADATA_ARRAY && i < value->length; i++) {
        am_metadata element = {0};
        CHECK_OK(am_metadata_element(value, i, &element));
        CHECK_EQUAL(element.kind, value->element_kind);
        walk(&element);
    }
}

static void read_tensor(const am_checkpoint *checkpoint, const char *name)
{
    am_stored_tensor stored = {0};
    struct stat facts;
    CHECK_OK(am_checkpoint_locate(checkpoint, name, &stored));
    CHECK(stat(stored.path, &facts) == 0);
    CHECK(stored.offset <= (size_t)facts.st_size);
    CHECK(stored.bytes <= (size_t)facts.st_size - stored.offset);
    am_tensor out;
    if (am_checkpoint_describe(checkpoint, name, &out) == AM_ERR_UNSUPPORTED)
        return;
    CHECK_EQUAL(am_tensor_bytes(&out), stored.bytes);
    out.data = allocate(stored.bytes);
    CHECK_OK(am_checkpoint_read(checkpoint, name, &out));
    free(out.data);
}

static enum reaction open_and_read(const char *path)
{
    am_checkpoint *checkpoint;
    am_status status = am_checkpoint_open(path, &checkpoint);
    if (status != AM_OK) {
        CHECK(status == AM_ERR_FORMAT || status == AM_ERR_UNSUPPORTED);
        return REFUSED;
    }
    for (size_t i = 0; i < am_checkpoint_count(checkpoint); i++)
        read_tensor(checkpoint, am_checkpoint_name(checkpoint, i));
    for (size_t i = 0; i < am_checkpoint_key_count(checkpoint); i++) {
        am_metadata value = {0};
        CHECK_OK(am_checkpoint_metadata(checkpoint, am_checkpoint_key(checkpoint, i), &value));
        walk(&value);
    }
    am_checkpoint_close(checkpoint);
    return ACCEPTED;
}

enum reaction fuzz_checkpoint(const uint8_t *input, size_t bytes)
{
    if (!*paths[0])
        name_files();
    int choice = bytes ? input[0] % (RAW + 1) : WHOLE;
    struct gguf files[] = {build_part(0, 2, 2, "a"),
                           build_part(1, 2, 2, "b"),
                           build_sample(),
                           build_safetensors(),
                           {8, "GGUF\3"}};
    struct gguf *file = &files[choice];
    if (choice == RAW)
        put_bytes(file, input + 1, (bytes - 1) % (sizeof file->bytes - file->size));
    else
        for (size_t at = 1; at + 3 <= bytes; at += 3)
            file->bytes[(size_t)(input[at] | input[at + 1] << 8) % file->size] = input[at + 2];
    if (choice <= SECOND_PART)
        save_gguf(paths[!choice], &files[!choice]);
    const char *path = paths[choice < FILES ? choice : WHOLE];
    save_gguf(path, file);
    return open_and_read(path);
}
