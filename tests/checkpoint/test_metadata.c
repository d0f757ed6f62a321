/* Reading the metadata of both formats. gguf/write_samples.py wrote metadata.gguf. */
#include "checkpoint_files.h"
#include "gguf_builder.h"

#define SAMPLE GGUF_SAMPLES "/metadata.gguf"

static am_metadata get(const am_checkpoint *checkpoint, const char *key)
{
    am_metadata value = {.struct_size = sizeof value};
    CHECK_OK(am_checkpoint_metadata(checkpoint, key, &value));
    return value;
}

static am_metadata element(am_metadata array, size_t index)
{
    CHECK_OK(am_metadata_element(&array, index, &array));
    return array;
}

static void check_string(am_metadata value, am_metadata_kind kind, const char *text, size_t length)
{
    CHECK_EQUAL(value.kind, kind);
    CHECK_EQUAL(value.length, length);
    CHECK_BYTES(value.text, text, length + 1);
}

#define CHECK_STRING(value, text) check_string(value, AM_METADATA_STRING, text, sizeof(text) - 1)
#define CHECK_JSON(value, text) check_string(value, AM_METADATA_JSON, text, sizeof(text) - 1)

static void reads_numbers_alone_and_in_arrays(void **state)
{
    (void)state;
    static const struct {
        const char *key, *array_key;
        am_metadata_kind kind;
        am_dtype dtype;
        int64_t integer;
        double number;
    } numbers[] = {
        {"u8", "u8s", AM_METADATA_INTEGER, AM_U8, UINT8_MAX, UINT8_MAX},
        {"i8", "i8s", AM_METADATA_INTEGER, AM_I8, INT8_MIN, INT8_MIN},
        {"u16", "u16s", AM_METADATA_INTEGER, AM_U16, UINT16_MAX, UINT16_MAX},
        {"i16", "i16s", AM_METADATA_INTEGER, AM_I16, INT16_MIN, INT16_MIN},
        {"u32", "u32s", AM_METADATA_INTEGER, AM_U32, UINT32_MAX, UINT32_MAX},
        {"i32", "i32s", AM_METADATA_INTEGER, AM_I32, INT32_MIN, INT32_MIN},
        {"u64", "u64s", AM_METADATA_INTEGER, AM_U64, -1, 0x1p64},
        {"i64", "i64s", AM_METADATA_INTEGER, AM_I64, INT64_MIN, -0x1p63},
        {"f32", "f32s", AM_METADATA_FLOAT, AM_F32, 0, 0.15625},
        {"f64", "f64s", AM_METADATA_FLOAT, AM_F64, 0, 0.1},
        {"bool", "bools", AM_METADATA_BOOL, AM_BOOL, 1, 0},
    };
    am_checkpoint *checkpoint = open_checkpoint(SAMPLE);
    for (int i = 0; i < COUNT(numbers); i++) {
        describe("%s", numbers[i].key);
        am_metadata array = get(checkpoint, numbers[i].array_key);
        CHECK(array.kind == AM_METADATA_ARRAY && array.element_kind == numbers[i].kind);
        CHECK(array.length == 2 && array.dtype == numbers[i].dtype);
        am_metadata values[] = {get(checkpoint, numbers[i].key), element(array, 1)};
        for (int v = 0; v < COUNT(values); v++) {
            CHECK(values[v].kind == numbers[i].kind && values[v].dtype == numbers[i].dtype);
            CHECK(values[v].integer == numbers[i].integer && values[v].number == numbers[i].number);
            CHECK(!values[v].text && !values[v].length && !values[v].data);
        }
    }
    CHECK(((const double *)get(checkpoint, "f64s").data)[1] == 0.1);
    am_checkpoint_close(checkpoint);
}

static void reads_strings_and_nested_arrays(void **state)
{
    (void)state;
    am_checkpoint *checkpoint = open_checkpoint(SAMPLE);
    CHECK_STRING(get(checkpoint, "text"), "caf\xC3\xA9\0!");
    am_metadata tokens = get(checkpoint, "tokens"), nested = get(checkpoint, "nested");
    CHECK(tokens.element_kind == AM_METADATA_STRING && tokens.length == 4 && !tokens.data);
    CHECK_STRING(element(tokens, 0), "<s>");
    CHECK_STRING(element(tokens, 1), "");
    CHECK_STRING(element(tokens, 2), "\0");
    CHECK_STRING(element(tokens, 3), "the");
    CHECK(nested.element_kind == AM_METADATA_ARRAY && nested.length == 3);
    CHECK_EQUAL(element(element(nested, 0), 2).integer, 3);
    CHECK_STRING(element(element(nested, 1), 0), "a");
    CHECK(element(element(element(nested, 2), 0), 0).number == 4.5);
    am_checkpoint_close(checkpoint);
}

static void any_nonzero_byte_is_true(void **state)
{
    (void)state;
    struct gguf file = build_sample();
    save_gguf("m.gguf", &file);
    am_checkpoint *checkpoint = open_checkpoint("m.gguf");
    CHECK_BYTES(element(get(checkpoint, "nested"), 0).data, "\0\1\1\1", 4);
    am_checkpoint_close(checkpoint);
}

static void lists_keys_and_refuses_bad_requests(void **state)
{
    (void)state;
    am_checkpoint *checkpoint = open_checkpoint(SAMPLE);
    CHECK_EQUAL(am_checkpoint_key_count(checkpoint), 26);
    CHECK_TEXT(am_checkpoint_key(checkpoint, 0), "bool");
    CHECK_TEXT(am_checkpoint_key(checkpoint, 25), "u8s");
    CHECK(!am_checkpoint_key(checkpoint, 26) && !am_checkpoint_key(NULL, 0));
    am_metadata value = get(checkpoint, "text"), tokens = get(checkpoint, "tokens");
    CHECK_STATUS(am_checkpoint_metadata(checkpoint, "Text", &value), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "metadata.gguf: the metadata has no key \"Text\"");
    CHECK_STATUS(am_checkpoint_metadata(checkpoint, NULL, &value), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_checkpoint_metadata(checkpoint, "text", NULL), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_checkpoint_metadata(NULL, "text", &value), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_metadata_element(&value, 0, &value), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "not an array");
    CHECK_STATUS(am_metadata_element(&tokens, 4, &value), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "no element 4 in an array of 4");
    CHECK_STATUS(am_metadata_element(&tokens, 0, NULL), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_metadata_element(NULL, 0, &value), AM_ERR_ARGUMENT);
    am_checkpoint_close(checkpoint);
}

static void indexes_a_large_vocabulary(void **state)
{
    (void)state;
    enum { TOKENS = 250000 };
    save_vocabulary("m.gguf", TOKENS);
    am_checkpoint *checkpoint = open_checkpoint("m.gguf");
    am_metadata tokens = get(checkpoint, "tokens");
    CHECK_EQUAL(tokens.length, TOKENS);
    for (size_t i = 0; i < TOKENS; i++)
        CHECK(strtoul(element(tokens, i).text, NULL, 10) == i);
    am_checkpoint_close(checkpoint);
}

static void reads_safetensors_metadata(void **state)
{
    (void)state;
    write_model(MODEL,
                "{'__metadata__':{'twice':'1','format' : 'pt' ,'\\u00e9':'a\\n\\u0000','twice':'2',"
                "'loss':[NaN, {}]\r\n,'half a pair':'\\ud83d'}}",
                0);
    am_checkpoint *checkpoint = open_checkpoint(MODEL);
    CHECK_EQUAL(am_checkpoint_key_count(checkpoint), 5);
    CHECK_STRING(get(checkpoint, "format"), "pt");
    CHECK_STRING(get(checkpoint, "\xC3\xA9"), "a\n\0");
    CHECK_STRING(get(checkpoint, "twice"), "2");
    CHECK_JSON(get(checkpoint, "loss"), "[NaN, {}]");
    CHECK_JSON(get(checkpoint, "half a pair"), "\"\\ud83d\"");
    am_checkpoint_close(checkpoint);
}

static void a_safetensors_string_may_be_long(void **state)
{
    (void)state;
    enum { LENGTH = 200000 };
    char *header = allocate(LENGTH + 64);
    sprintf(header, "{'__metadata__':{'thumbnail':'%0*d'}}", LENGTH, 7);
    write_model(MODEL, header, 0);
    free(header);
    am_checkpoint *checkpoint = open_checkpoint(MODEL);
    am_metadata value = get(checkpoint, "thumbnail");
    CHECK(value.kind == AM_METADATA_STRING && value.length == LENGTH);
    CHECK_TEXT(value.text + LENGTH - 2, "07");
    am_checkpoint_close(checkpoint);
}

static void a_key_after_bad_json_is_not_called_absent(void **state)
{
    (void)state;
    write_model(MODEL, "{'__metadata__':{'a':'1',b:'2','c':'3'}}", 0);
    am_checkpoint *checkpoint = open_checkpoint(MODEL);
    CHECK_STRING(get(checkpoint, "a"), "1");
    CHECK_STATUS(am_checkpoint_metadata(checkpoint, "c", &(am_metadata){0}), AM_ERR_FORMAT);
    CHECK_SAYS(NULL, "not in the readable part of the metadata: not valid JSON");
    am_checkpoint_close(checkpoint);
}

static void keeps_the_first_65536_safetensors_keys(void **state)
{
    (void)state;
    enum { KEYS = 65536 };
    char *header = allocate(16 * KEYS), *end = stpcpy(header, "{'__metadata__':{");
    for (int i = 0; i < KEYS; i++)
        end += sprintf(end, "'%d':0,", i);
    stpcpy(end, "'last':0}}");
    write_model(MODEL, header, 0);
    free(header);
    am_checkpoint *checkpoint = open_checkpoint(MODEL);
    CHECK_EQUAL(am_checkpoint_key_count(checkpoint), KEYS);
    CHECK_STATUS(am_checkpoint_metadata(checkpoint, "last", &(am_metadata){0}), AM_ERR_FORMAT);
    CHECK_SAYS(NULL, "more than 65536 keys");
    am_checkpoint_close(checkpoint);
}

static void a_sharded_checkpoint_has_its_first_files_metadata(void **state)
{
    (void)state;
    write_model("1", "{'__metadata__':{'file':'1'}," ENTRY("b", "U8", "1", "0,1") "}", 1);
    write_model("2", "{'__metadata__':{'file':'2'}," ENTRY("a", "U8", "1", "0,1") "}", 1);
    write_model("3", ONLY("c", "U8", "1", "0,1"), 1);
    write_json(INDEX, "{'weight_map':{'a':'2','b':'1','c':'3'}}");
    am_checkpoint *checkpoint = open_checkpoint(INDEX);
    CHECK_STRING(get(checkpoint, "file"), "1");
    am_checkpoint_close(checkpoint);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(reads_numbers_alone_and_in_arrays),
        TEST(reads_strings_and_nested_arrays),
        TEST(any_nonzero_byte_is_true),
        TEST(lists_keys_and_refuses_bad_requests),
        TEST(indexes_a_large_vocabulary),
        TEST(reads_safetensors_metadata),
        TEST(a_safetensors_string_may_be_long),
        TEST(a_key_after_bad_json_is_not_called_absent),
        TEST(keeps_the_first_65536_safetensors_keys),
        TEST(a_sharded_checkpoint_has_its_first_files_metadata),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
