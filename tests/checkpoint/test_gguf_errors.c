/* GGUF files that are damaged, and split models whose parts are missing or disagree. */
#include "checkpoint_files.h"
#include "gguf_builder.h"

#define GGUF "m.gguf"
#define PART(number) "m-0000" #number "-of-00002.gguf"

static void check_damaged(const struct gguf *file, const char *cause)
{
    save_gguf(GGUF, file);
    check_refused(GGUF, AM_ERR_FORMAT, cause);
}

/* In a sparse file of 1 GiB, where the count does fit. */
static void check_over_limit(const struct gguf *file, const char *cause)
{
    save_gguf(GGUF, file);
    CHECK(truncate(GGUF, 1 << 30) == 0);
    check_refused(GGUF, AM_ERR_FORMAT, cause);
}

static void refuses_other_versions_and_formats(void **state)
{
    (void)state;
    static const struct {
        char opening[48];
        const char *cause;
    } files[] = {
        {"GGUF\1", "GGUF version 1, and only versions 2 and 3 can be read; convert"},
        {"GGUF\4", "GGUF version 4"},
        {"GGUF", "GGUF version 0"},
        {"GGUF\0\0\0\2", "big-endian"},
        {"tjgg\3", "not a GGUF file: it is a GGJT file"},
        {"version https://git-lfs.github.com/spec/v1\n",
         "not a GGUF file: it is a Git LFS pointer"},
        {"", "not a GGUF file: it does not begin with"},
    };
    for (int i = 0; i < COUNT(files); i++) {
        write_bytes(GGUF, files[i].opening, sizeof files[i].opening);
        check_refused(GGUF, AM_ERR_FORMAT, files[i].cause);
    }
}

static void refuses_every_truncation(void **state)
{
    (void)state;
    struct gguf file = build_sample();
    save_gguf(GGUF, &file);
    am_checkpoint_close(open_checkpoint(GGUF));
    while (file.size--) {
        CHECK(truncate(GGUF, (off_t)file.size) == 0);
        check_refused(GGUF, AM_ERR_FORMAT, "truncated");
    }
}

static struct gguf with_array(uint32_t type, uint64_t count)
{
    struct gguf file = begin_gguf(0, 1);
    put_key(&file, "k", GGUF_ARRAY);
    put_array(&file, type, count);
    put_data(&file, 64);
    return file;
}

static void refuses_counts_beyond_the_file(void **state)
{
    (void)state;
    static const uint64_t counts[] = {1000, 1ull << 32, 1ull << 61, UINT64_MAX};
    for (int i = 0; i < COUNT(counts); i++) {
        struct gguf files[] = {
            begin_gguf(counts[i], 0),          begin_gguf(0, counts[i]),
            with_array(GGUF_U64, counts[i]),   with_array(GGUF_STRING, counts[i]),
            with_array(GGUF_ARRAY, counts[i]), begin_gguf(0, 1),
        };
        put_u64(&files[5], counts[i]);
        put_data(&files[5], 64);
        static const char *const items[] = {"tensors", "keys",   "numbers",
                                            "strings", "arrays", "bytes of text"};
        for (int item = 0; item < COUNT(items); item++) {
            check_damaged(&files[item], "truncated or damaged");
            CHECK_SAYS(NULL, "%llu %s should follow", (unsigned long long)counts[i], items[item]);
        }
    }
}

static void refuses_counts_beyond_the_limits(void **state)
{
    (void)state;
    enum { TOO_MANY = (1 << 20) + 1 };
    struct gguf file = begin_gguf(TOO_MANY, 0);
    check_over_limit(&file, "more than the limit of 1048576 tensors");
    file = begin_gguf(0, TOO_MANY);
    check_over_limit(&file, "more than the limit of 1048576 keys");
    file = with_array(GGUF_ARRAY, TOO_MANY - 1);
    check_over_limit(&file, "key \"k\": it has more than the limit of 1048576 keys and nested");
    file = with_array(GGUF_U8, 256 << 20);
    check_over_limit(&file, "over the limit of 256 MiB");
    file = with_array(GGUF_STRING, 32 << 20);
    check_over_limit(&file, "over the limit of 256 MiB");
    file = begin_gguf(1, 0);
    put_u64(&file, 65536);
    check_over_limit(&file, "tensor 1 of 1: its name has 65536 bytes");
}

static struct gguf with_nesting(int depth)
{
    struct gguf file = begin_gguf(0, 1);
    put_key(&file, "k", GGUF_ARRAY);
    while (--depth)
        put_array(&file, GGUF_ARRAY, 1);
    put_array(&file, GGUF_U8, 0);
    return file;
}

static void refuses_bad_keys(void **state)
{
    (void)state;
    struct gguf file = with_nesting(16);
    save_gguf(GGUF, &file);
    am_checkpoint_close(open_checkpoint(GGUF));
    file = with_nesting(17);
    check_damaged(&file, "key \"k\": its arrays are nested more than 16 deep");
    file = with_array(13, 1);
    check_damaged(&file, "key \"k\": no type of value has the number 13");
    file.bytes[32] = 0;
    check_damaged(&file, "key 1 of 1: its name holds a zero byte");
    file = begin_gguf(0, 3);
    put_count(&file, "k", 1);
    put_count(&file, "other", 1);
    put_count(&file, "k", 1);
    check_damaged(&file, "lists the key \"k\" twice");
}

static void refuses_bad_alignments(void **state)
{
    (void)state;
    for (uint32_t alignment = 0; alignment <= 48; alignment += 24) {
        struct gguf file = begin_gguf(0, 1);
        put_count(&file, "general.alignment", alignment);
        check_damaged(&file, "which is not a power of two");
    }
    struct gguf file = begin_gguf(0, 1);
    put_key(&file, "general.alignment", GGUF_STRING);
    put_string(&file, "32");
    check_damaged(&file, "general.alignment is not a count");
}

static void refuses_bad_tensors(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        uint64_t rows, columns;
        uint32_t type;
        uint64_t offset;
        const char *cause;
    } tensors[] = {
        {"a", 1, 8, GGML_F32, 64, "lists \"a\" twice"},
        {"b", 1, 8, GGML_F32, 32, "tensor \"b\" overlaps tensor \"a\""},
        {"b", 1, 8, GGML_F32, 72, "tensor \"b\": its offset 72 is not a multiple of the alignment"},
        {"b", 1, 17, GGML_F32, 64, "truncated: tensor \"b\" ends at byte 260, the file at 256"},
        {"b", 1, 8, GGML_F32, UINT64_MAX - 31, "tensor \"b\": truncated or damaged: its offset"},
        {"b", 1, INT64_MAX, GGML_I8, 64, "truncated: tensor \"b\""},
        {"b", 1ull << 32, 1ull << 32, GGML_I8, 64, "tensor \"b\": its shape spans more bytes"},
        {"b", 0, UINT64_MAX, GGML_Q4_0, 64, "a dimension has the length 18446744073709551615"},
        {"b", 2, 16, GGML_Q4_0, 64, "is not whole blocks of 32"},
    };
    for (int i = 0; i < COUNT(tensors); i++) {
        struct gguf file = begin_gguf(2, 0);
        put_matrix(&file, "a", 2, 8, GGML_F32, 0);
        put_matrix(&file, tensors[i].name, tensors[i].rows, tensors[i].columns, tensors[i].type,
                   tensors[i].offset);
        put_data(&file, 128);
        check_damaged(&file, tensors[i].cause);
    }
    struct gguf file = begin_gguf(1, 0);
    put_string(&file, "t");
    put_u32(&file, 9);
    put_data(&file, 128);
    check_damaged(&file, "tensor \"t\": it has 9 dimensions");
}

static void an_unknown_type_leaves_the_others_readable(void **state)
{
    (void)state;
    static const uint32_t numbers[] = {4, 31, 1000, UINT32_MAX};
    for (int i = 0; i < COUNT(numbers); i++) {
        struct gguf file = begin_gguf(2, 0);
        put_matrix(&file, "good", 1, 4, GGML_I8, 64);
        put_matrix(&file, "new", 2, 64, numbers[i], 0);
        put_data(&file, 68);
        save_gguf(GGUF, &file);
        am_checkpoint *checkpoint = open_checkpoint(GGUF);
        char bytes[4] = {0};
        am_tensor out = am_matrix(bytes, 1, 4, AM_I8);
        CHECK_OK(am_checkpoint_read(checkpoint, "good", &out));
        CHECK_BYTES(bytes, "\x40\x41\x42\x43", 4);
        CHECK_STATUS(am_checkpoint_read(checkpoint, "new", &out), AM_ERR_UNSUPPORTED);
        CHECK_SAYS(NULL, GGUF ": tensor \"new\": unknown ggml type %u", numbers[i]);
        am_stored_tensor stored = {0};
        CHECK_OK(am_checkpoint_locate(checkpoint, "new", &stored));
        CHECK(stored.ggml_type == numbers[i] && !*stored.type_name);
        CHECK(stored.offset == file.size - 68 && stored.bytes == 64);
        am_checkpoint_close(checkpoint);
    }
}

static void save_part(const char *path, uint32_t index, uint32_t count, uint32_t tensors,
                      const char *tensor)
{
    struct gguf file = build_part(index, count, tensors, tensor);
    save_gguf(path, &file);
}

static void refuses_parts_that_disagree(void **state)
{
    (void)state;
    static const struct {
        uint32_t index, count, tensors;
        const char *tensor, *cause;
    } seconds[] = {
        {0, 2, 2, "b", "part \"" PART(2) "\": its name says part 2 of 2, but its keys say part 1"},
        {1, 3, 2, "b", "its keys say part 2 of 3"},
        {2, 2, 2, "b", "split.no is missing, or not below split.count"},
        {0, 0, 2, "b", "its keys say that it is not split"},
        {1, 2, 7, "b", "belongs to a model of 7 tensors, the earlier parts to one of 2"},
        {1, 2, 2, "a", "lists \"a\" twice, in \"m-"},
    };
    save_part(PART(1), 0, 2, 2, "a");
    for (int i = 0; i < COUNT(seconds); i++) {
        save_part(PART(2), seconds[i].index, seconds[i].count, seconds[i].tensors,
                  seconds[i].tensor);
        check_refused(PART(1), AM_ERR_FORMAT, seconds[i].cause);
        check_refused(PART(2), AM_ERR_FORMAT, seconds[i].cause);
    }
    save_part(PART(1), 0, 2, 3, "a");
    save_part(PART(2), 1, 2, 3, "b");
    check_refused(".", AM_ERR_FORMAT, "split.tensors.count is 3, but the 2 parts hold 2 tensors");
}

static void the_limits_apply_to_all_parts_together(void **state)
{
    (void)state;
    save_part(PART(1), 0, 2, 2, "a");
    struct gguf file = begin_gguf(1 << 20, 0);
    save_gguf(PART(2), &file);
    CHECK(truncate(PART(2), 1 << 30) == 0);
    check_refused(PART(1), AM_ERR_FORMAT, "more than the limit of 1048576 tensors");
}

static void names_a_missing_part(void **state)
{
    (void)state;
    save_part(PART(1), 0, 2, 2, "a");
    check_refused(PART(1), AM_ERR_SYSTEM, "part \"" PART(2) "\": cannot open");
    CHECK(remove(PART(1)) == 0);
    save_part(PART(2), 1, 2, 2, "b");
    check_refused(".", AM_ERR_SYSTEM, "part \"" PART(1) "\": cannot open");
}

static void a_merged_model_keeps_its_split_keys(void **state)
{
    (void)state;
    save_part(GGUF, 0, 0, 1, "a");
    am_checkpoint *checkpoint = open_checkpoint(GGUF);
    CHECK_EQUAL(am_checkpoint_count(checkpoint), 1);
    am_checkpoint_close(checkpoint);
}

static void a_later_part_may_have_the_default_alignment(void **state)
{
    (void)state;
    CHECK(symlink(GGUF_SAMPLES "/wide-00001-of-00002.gguf", PART(1)) == 0);
    struct gguf file = build_part(1, 2, 3, "t2");
    save_gguf(PART(2), &file);
    am_checkpoint *checkpoint = open_checkpoint(PART(1));
    am_stored_tensor stored = {0};
    CHECK_OK(am_checkpoint_locate(checkpoint, "t2", &stored));
    CHECK_EQUAL(stored.offset, file.size - 32);
    am_checkpoint_close(checkpoint);
    CHECK(truncate(PART(2), 500) == 0);
    check_refused(PART(1), AM_ERR_FORMAT, "fits neither the first part's 256 nor the default");
}

static void an_index_cannot_list_gguf_files(void **state)
{
    (void)state;
    save_part(GGUF, 0, 0, 1, "a");
    write_json(INDEX, "{'weight_map':{'a':'" GGUF "'}}");
    check_refused(INDEX, AM_ERR_FORMAT, "not a safetensors file: it is a GGUF file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(refuses_other_versions_and_formats),
        TEST(refuses_every_truncation),
        TEST(refuses_counts_beyond_the_file),
        TEST(refuses_counts_beyond_the_limits),
        TEST(refuses_bad_keys),
        TEST(refuses_bad_alignments),
        TEST(refuses_bad_tensors),
        TEST(an_unknown_type_leaves_the_others_readable),
        TEST(refuses_parts_that_disagree),
        TEST(the_limits_apply_to_all_parts_together),
        TEST(names_a_missing_part),
        TEST(a_merged_model_keeps_its_split_keys),
        TEST(a_later_part_may_have_the_default_alignment),
        TEST(an_index_cannot_list_gguf_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
