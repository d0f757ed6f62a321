/* Writing safetensors files, each test in a fresh working folder. */
#pragma once

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/check.h"
#include "support/rng.h"

#define MODEL "model.safetensors"
#define INDEX "model.safetensors.index.json"
#define ENTRY(name, dtype, shape, offsets) \
    "'" name "':{'dtype':'" dtype "','shape':[" shape "],'data_offsets':[" offsets "]}"
#define ONLY(...) "{" ENTRY(__VA_ARGS__) "}"
#define TEST(function) cmocka_unit_test_setup_teardown(function, enter_folder, leave_folder)

enum { DATA_BYTES = 16 << 20 };
static char data[DATA_BYTES]; /* every file's data is a prefix of this noise */

static inline int make_data(void **state)
{
    (void)state;
    fill_with_noise(data, sizeof data, 1);
    return 0;
}

static inline int enter_folder(void **state)
{
    char *folder = *state = strdup(P_tmpdir "/allmesh-checkpoint-XXXXXX");
    return !folder || !mkdtemp(folder) || chdir(folder);
}

static inline int remove_entry(const char *path, const struct stat *facts, int kind,
                               struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

static inline int leave_folder(void **state)
{
    int failed = chdir("/") || nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return failed;
}

static inline FILE *create(const char *path)
{
    FILE *file = fopen(path, "wb");
    CHECK(file);
    return file;
}

/* The tests write JSON with single quotes. */
static inline void put_json(FILE *file, const char *json)
{
    for (; *json; json++)
        fputc(*json == '\'' ? '"' : *json, file);
}

static inline void write_json(const char *path, const char *json)
{
    FILE *file = create(path);
    put_json(file, json);
    fclose(file);
}

static inline void write_bytes(const char *path, const void *bytes, size_t count)
{
    FILE *file = create(path);
    fwrite(bytes, 1, count, file);
    fclose(file);
}

static inline void write_model(const char *path, const char *header, size_t data_bytes)
{
    FILE *file = create(path);
    uint64_t length = strlen(header);
    fwrite(&length, sizeof length, 1, file);
    put_json(file, header);
    fwrite(data, 1, data_bytes, file);
    fclose(file);
}

static inline am_checkpoint *open_checkpoint(const char *path)
{
    am_checkpoint *checkpoint;
    CHECK_OK(am_checkpoint_open(path, &checkpoint));
    return checkpoint;
}

static inline void check_refused(const char *path, am_status status, const char *cause)
{
    am_checkpoint *checkpoint;
    CHECK_STATUS(am_checkpoint_open(path, &checkpoint), status);
    CHECK(!checkpoint);
    CHECK_SAYS(NULL, "%s", path);
    CHECK_SAYS(NULL, "%s", cause);
}

static inline void check_holds(const am_checkpoint *checkpoint, const char *name, size_t at,
                               size_t bytes)
{
    am_tensor out;
    CHECK_OK(am_checkpoint_describe(checkpoint, name, &out));
    CHECK(!out.data);
    CHECK_EQUAL(am_tensor_bytes(&out), bytes);
    out.data = allocate(bytes + 1);
    CHECK_OK(am_checkpoint_read(checkpoint, name, &out));
    CHECK_BYTES(out.data, data + at, bytes);
    free(out.data);
}
