/* Reading what the gguf package wrote (gguf/write_samples.py), and finding a model's files. */
#include "checkpoint_files.h"
#include "gguf_builder.h"

#define SAMPLE(name) GGUF_SAMPLES "/" name
#define PART(number) SAMPLE("split-0000" #number "-of-00003.gguf")

struct listed_type {
    char name[16];
    size_t number, block, block_bytes, offset, bytes;
};

static bool read_listed_type(FILE *listing, struct listed_type *type)
{
    return fscanf(listing, "%15s %zu %zu %zu %zu %zu", type->name, &type->number, &type->block,
                  &type->block_bytes, &type->offset, &type->bytes) == 6;
}

static void check_place(const am_checkpoint *checkpoint, const struct listed_type *type)
{
    am_stored_tensor stored = {.struct_size = sizeof stored};
    CHECK_OK(am_checkpoint_locate(checkpoint, type->name, &stored));
    CHECK_TEXT(stored.path, SAMPLE("types.gguf"));
    CHECK_TEXT(stored.type_name, type->name);
    CHECK_EQUAL(stored.ggml_type, type->number);
    CHECK_EQUAL(stored.offset, type->offset);
    CHECK_EQUAL(stored.bytes, type->bytes);
}

static void check_blocks(const am_checkpoint *checkpoint, const struct listed_type *type)
{
    am_tensor out;
    am_dtype dtype = AM_PACKED(type->block, type->block_bytes);
    if (type->block == 1)
        CHECK_OK(am_dtype_parse(type->name, &dtype));
    CHECK_OK(am_checkpoint_describe(checkpoint, type->name, &out));
    CHECK_EQUAL(out.dtype, dtype);
    CHECK(out.ndim == 2 && out.shape[0] == 2 && out.shape[1] == 3 * type->block);

    uint8_t read[2048], expected[2048];
    for (size_t i = 0; i < sizeof expected; i++)
        expected[i] = (uint8_t)((type->number + i) % 251);
    out.data = read;
    CHECK_OK(am_checkpoint_read(checkpoint, type->name, &out));
    CHECK_BYTES(read, expected, type->bytes);

    am_range middle = {type->block, out.shape[1] = type->block};
    CHECK_OK(am_checkpoint_read_slice(checkpoint, type->name, 1, middle, &out));
    CHECK_BYTES(read, expected + type->block_bytes, type->block_bytes);
    CHECK_BYTES(read + type->block_bytes, expected + 4 * type->block_bytes, type->block_bytes);
    middle.start--;
    CHECK_STATUS(am_checkpoint_read_slice(checkpoint, type->name, 1, middle, &out),
                 type->block == 1 ? AM_OK : AM_ERR_ARGUMENT);
}

static void reads_every_type_that_the_package_knows(void **state)
{
    (void)state;
    am_checkpoint *checkpoint = open_checkpoint(SAMPLE("types.gguf"));
    FILE *listing = fopen(SAMPLE("types.txt"), "r");
    CHECK(listing);
    size_t count = 0;
    for (struct listed_type type; read_listed_type(listing, &type); count++) {
        describe("%s", type.name);
        check_place(checkpoint, &type);
        if (type.number != GGML_Q8_1)
            check_blocks(checkpoint, &type);
    }
    CHECK_EQUAL(am_checkpoint_count(checkpoint), count);
    CHECK_STATUS(am_checkpoint_describe(checkpoint, "Q8_1", &(am_tensor){0}), AM_ERR_UNSUPPORTED);
    CHECK_SAYS(NULL, "blocks of 40 bytes, and ggml's have 36");
    fclose(listing);
    am_checkpoint_close(checkpoint);
}

static void reads_q8_1_as_ggml_writes_it(void **state)
{
    (void)state;
    struct gguf file = begin_gguf(1, 0);
    put_matrix(&file, "t", 9, 32, GGML_Q8_1, 0);
    put_data(&file, 352);
    save_gguf("m.gguf", &file);
    am_checkpoint *checkpoint = open_checkpoint("m.gguf");
    am_tensor tensor;
    CHECK_OK(am_checkpoint_describe(checkpoint, "t", &tensor));
    CHECK_EQUAL(tensor.dtype, AM_PACKED(32, 36));
    am_checkpoint_close(checkpoint);
}

static void check_file_holds(const am_stored_tensor *stored, const void *expected)
{
    char bytes[128];
    FILE *file = fopen(stored->path, "rb");
    CHECK(file && fseek(file, (long)stored->offset, SEEK_SET) == 0);
    CHECK(stored->bytes <= sizeof bytes && fread(bytes, stored->bytes, 1, file) == 1);
    CHECK_BYTES(bytes, expected, stored->bytes);
    fclose(file);
}

/* The three tensors of write_model, and the keys of its first file. */
static void check_model(const char *path)
{
    describe("%s", path);
    am_checkpoint *checkpoint = open_checkpoint(path);
    CHECK_EQUAL(am_checkpoint_count(checkpoint), 3);
    for (int n = 0; n < 3; n++) {
        const char *name = am_checkpoint_name(checkpoint, (size_t)n);
        float values[30];
        am_tensor out = {.data = values, .dtype = AM_F32, .ndim = 3, .shape = {2, 3, 5}};
        CHECK_OK(am_checkpoint_read(checkpoint, name, &out));
        for (int i = 0; i < COUNT(values); i++)
            CHECK(values[i] == (float)(100 * n + i));
        am_stored_tensor stored = {0};
        CHECK_OK(am_checkpoint_locate(checkpoint, name, &stored));
        check_file_holds(&stored, values);
    }
    am_metadata value = {0};
    CHECK_OK(am_checkpoint_metadata(checkpoint, "general.architecture", &value));
    CHECK_TEXT(value.text, "sample");
    am_checkpoint_close(checkpoint);
}

static void follows_the_alignment(void **state)
{
    (void)state;
    check_model(SAMPLE("aligned.gguf"));
    check_model(SAMPLE("wide-00001-of-00002.gguf"));
    check_model(SAMPLE("narrow-00001-of-00003.gguf"));
}

static void opens_a_split_model_by_any_part(void **state)
{
    (void)state;
    check_model(PART(1));
    check_model(PART(2));
    check_model(PART(3));
}

static void link_to(const char *target, const char *name)
{
    CHECK(symlink(target, name) == 0);
}

static void follows_links_in_any_letter_case(void **state)
{
    (void)state;
    CHECK(mkdir("blobs", 0700) == 0 && mkdir("my snapshot", 0700) == 0);
    link_to(PART(1), "blobs/9f");
    link_to(PART(2), "blobs/3c");
    link_to(PART(3), "blobs/07");
    link_to("../blobs/9f", "my snapshot/llama %s-Q4_K-00001-of-00003.gguf");
    link_to("../blobs/3c", "my snapshot/Llama %s-q4_k-00002-OF-00003.GGUF");
    link_to("../blobs/07", "my snapshot/LLAMA %s-Q4_K-00003-of-00003.gguf");
    check_model("my snapshot");
    check_model("my snapshot/Llama %s-q4_k-00002-OF-00003.GGUF");
    check_refused("blobs/3c", AM_ERR_FORMAT, "only if its name ends in -00002-of-00003.gguf");
}

static void the_content_tells_the_format(void **state)
{
    (void)state;
    link_to(SAMPLE("aligned.gguf"), "sha256-6a0746a1");
    check_model("sha256-6a0746a1");
    write_model("misnamed.gguf", ONLY("t", "U8", "4", "0,4"), 4);
    am_checkpoint *checkpoint = open_checkpoint("misnamed.gguf");
    check_holds(checkpoint, "t", 0, 4);
    am_checkpoint_close(checkpoint);
}

static void check_folder_has(size_t tensors)
{
    am_checkpoint *checkpoint = open_checkpoint(".");
    CHECK_EQUAL(am_checkpoint_count(checkpoint), tensors);
    am_checkpoint_close(checkpoint);
}

static void chooses_within_a_folder(void **state)
{
    (void)state;
    write_json("._model.gguf", "what macOS leaves behind");
    check_refused(".", AM_ERR_FORMAT, "no .gguf file");
    link_to(SAMPLE("metadata.gguf"), "mmproj-f16.gguf");
    check_folder_has(0);
    link_to(SAMPLE("metadata.gguf"), "imatrix.gguf");
    link_to(SAMPLE("aligned.gguf"), "m-imatrix-Q4.GGUF");
    check_folder_has(3);
    link_to(PART(1), "m-imatrix-Q8-00001-of-00003.gguf");
    check_refused(".", AM_ERR_FORMAT,
                  "both m-imatrix-Q4.GGUF and m-imatrix-Q8-00001-of-00003.gguf");
    CHECK(rename("m-imatrix-Q4.GGUF", "m-imatrix-Q4-00002-of-00003.gguf") == 0);
    check_refused(".", AM_ERR_FORMAT, "name a file");
    write_model("any.safetensors", ONLY("t", "U8", "4", "0,4"), 4);
    check_folder_has(1);
}

static void locates_a_safetensors_tensor_from_any_working_folder(void **state)
{
    (void)state;
    write_model("1", "{" ENTRY("a", "U8", "4", "0,4") "," ENTRY("b", "BF16", "3", "4,10") "}", 10);
    write_model("2", ONLY("c", "F3", "8", "0,3"), 3);
    write_json(INDEX, "{'weight_map':{'b':'1','c':'2'}}");
    am_checkpoint *checkpoint = open_checkpoint(INDEX);
    CHECK(chdir("/") == 0);
    am_stored_tensor stored = {.struct_size = sizeof stored};
    CHECK_OK(am_checkpoint_locate(checkpoint, "b", &stored));
    CHECK(stored.struct_size == sizeof stored && stored.bytes == 6 && stored.ggml_type == -1);
    CHECK_TEXT(stored.type_name, "BF16");
    check_file_holds(&stored, data + 4);
    CHECK_OK(am_checkpoint_locate(checkpoint, "c", &stored));
    CHECK_TEXT(stored.type_name, "F3");
    check_file_holds(&stored, data);
    CHECK_STATUS(am_checkpoint_locate(checkpoint, "a", &stored), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_checkpoint_locate(checkpoint, "b", NULL), AM_ERR_ARGUMENT);
    am_checkpoint_close(checkpoint);
}

static void reads_version_2_and_refuses_big_endian(void **state)
{
    (void)state;
    struct gguf file = build_sample();
    file.bytes[4] = 2;
    save_gguf("m.gguf", &file);
    check_folder_has(2);
    check_refused(SAMPLE("big-endian.gguf"), AM_ERR_FORMAT, "a big-endian GGUF file");
}

static void reads_beyond_4_gibibytes(void **state)
{
    (void)state;
    const uint64_t far = 5ull << 30;
    struct gguf file = begin_gguf(2, 0);
    put_matrix(&file, "large", 5, 1 << 30, GGML_I8, 0);
    put_matrix(&file, "t", 1, 8, GGML_I8, far);
    put_data(&file, 0);
    save_gguf("m.gguf", &file);
    FILE *stream = fopen("m.gguf", "r+b");
    CHECK(stream && fseeko(stream, (off_t)(file.size + far), SEEK_SET) == 0);
    fwrite(data, 1, 8, stream);
    fclose(stream);
    am_checkpoint *checkpoint = open_checkpoint("m.gguf");
    check_holds(checkpoint, "t", 0, 8);
    am_checkpoint_close(checkpoint);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(reads_every_type_that_the_package_knows),
        TEST(reads_q8_1_as_ggml_writes_it),
        TEST(follows_the_alignment),
        TEST(opens_a_split_model_by_any_part),
        TEST(follows_links_in_any_letter_case),
        TEST(the_content_tells_the_format),
        TEST(chooses_within_a_folder),
        TEST(locates_a_safetensors_tensor_from_any_working_folder),
        TEST(reads_version_2_and_refuses_big_endian),
        TEST(reads_beyond_4_gibibytes),
    };
    return cmocka_run_group_tests(tests, make_data, NULL);
}
