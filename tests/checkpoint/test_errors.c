/* Bad requests, and files that are damaged, foreign or changing. */
#include "checkpoint_files.h"

static void refuses_bad_requests(void **state)
{
    (void)state;
    write_model(MODEL, ONLY("t", "F32", "2,3", "0,24"), 24);
    am_checkpoint *checkpoint = open_checkpoint(MODEL);
    float values[6] = {0};
    am_tensor out = am_matrix(values, 3, 2, AM_F32);
    CHECK_STATUS(am_checkpoint_read(checkpoint, "u", &out), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, MODEL ": no tensor is named \"u\"");
    CHECK_STATUS(am_checkpoint_read(checkpoint, "t", &out), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, MODEL ": tensor \"t\": out is [3, 2] x f32, but must be [2, 3] x f32");
    out = am_matrix(values, 2, 3, AM_I32);
    CHECK_STATUS(am_checkpoint_read(checkpoint, "t", &out), AM_ERR_ARGUMENT);
    out = am_matrix(NULL, 2, 3, AM_F32);
    CHECK_STATUS(am_checkpoint_read(checkpoint, "t", &out), AM_ERR_ARGUMENT);
    out = am_matrix(values, 2, 2, AM_F32);
    static const struct {
        int dim;
        am_range range;
    } slices[] = {{2, {0, 2}}, {-1, {0, 2}}, {1, {2, 2}}, {1, {SIZE_MAX, 2}}};
    for (int i = 0; i < COUNT(slices); i++)
        CHECK_STATUS(
            am_checkpoint_read_slice(checkpoint, "t", slices[i].dim, slices[i].range, &out),
            AM_ERR_ARGUMENT);
    CHECK_STATUS(am_checkpoint_read(checkpoint, "t", NULL), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_checkpoint_read(checkpoint, NULL, &out), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_checkpoint_read(NULL, "t", &out), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_checkpoint_describe(checkpoint, "t", NULL), AM_ERR_ARGUMENT);
    am_checkpoint_close(checkpoint);
    CHECK_STATUS(am_checkpoint_open(NULL, &checkpoint), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_checkpoint_open(MODEL, NULL), AM_ERR_ARGUMENT);
    am_checkpoint_close(NULL);
}

static void refuses_inconsistent_headers(void **state)
{
    (void)state;
#define LONG "model.layers.0.self_attn.q_proj.weight"
    static const struct {
        const char *header;
        size_t bytes;
        const char *cause;
    } files[] = {
        {ONLY("t", "F32", "2,3", "0,24"), 23, "truncated: tensor \"t\" ends at byte"},
        {ONLY("t", "F32", "2,3", "0,24"), 29, "no tensor owns the last 5 bytes"},
        {ONLY("t", "F32", "2,3", "4,28"), 28, "no tensor owns the 4 bytes before tensor \"t\""},
        {ONLY("t", "F32", "2,3", "0,20"), 20, "tensor \"t\": [2, 3] x f32 takes 24 bytes, but"},
        {ONLY("t", "F32", "4294967296,4294967296", "0,0"), 0, "tensor \"t\": its shape spans more"},
        {ONLY("t", "U8", "9223372036854775807", "0,9223372036854775807"), 0, "truncated"},
        {ONLY("t", "U8", "18446744073709551616", "0,0"), 0, "too big integer"},
        {ONLY("t", "U8", "2,-1", "0,2"), 2, "dimension 1 of \"shape\" is not a count"},
        {ONLY("t", "U8", "2.5", "0,2"), 2, "dimension 0 of \"shape\" is not a count"},
        {ONLY("t", "U8", "2", "2,0"), 2, "not a pair of ascending offsets"},
        {ONLY("t", "U8", "2", "0,2,2"), 2, "not a pair of ascending offsets"},
        {ONLY("t", "F4", "3", "0,2"), 2, "not whole blocks of 2"},
        {"{'t':{'dtype':'U8','data_offsets':[0,1]}}", 1, "\"shape\" is missing"},
        {"{'t':{'shape':[],'data_offsets':[0,1]}}", 1, "tensor \"t\": \"dtype\" is missing"},
        {"{'t':7}", 0, "tensor \"t\": \"data_offsets\" is not"},
        {"{'__metadata__':{'a':'b\\'}}", 0, "not valid JSON"},
        {"{'__metadata__':{},}", 0, "not valid JSON"},
        {"{7:{}}", 0, "not valid JSON"},
        {"{}{}", 0, "text follows the object"},
        {"{" ENTRY("a", "U8", "4", "0,4") "," ENTRY("b", "U8", "4", "3,7") "}", 7,
         "tensor \"b\" overlaps tensor \"a\""},
        {"{" ENTRY(LONG, "U8", "4", "0,4") "," ENTRY(LONG, "U8", "4", "4,8") "}", 8,
         "lists \"" LONG "\" twice"},
        {"{'t':", 0, "not valid JSON"},
        {"{'\xFF':1}", 0, "not valid JSON"},
        {" []", 0, "not a JSON object"},
        {"[]", 0, "not a JSON object"},
    };
    for (int i = 0; i < COUNT(files); i++) {
        write_model(MODEL, files[i].header, files[i].bytes);
        check_refused(MODEL, AM_ERR_FORMAT, files[i].cause);
    }
}

static void an_unsupported_tensor_leaves_the_others_readable(void **state)
{
    (void)state;
#define BESIDE_GOOD(...) "{" ENTRY(__VA_ARGS__) "," ENTRY("good", "U8", "4", "3,7") "}"
    static const char *const files[][2] = {
        {BESIDE_GOOD("t", "U8", "1,1,1,1,1,1,1,1,3", "0,3"), "it has 9 dimensions"},
        {BESIDE_GOOD("t", "Q4_K", "6", "0,3"), "unknown dtype \"Q4_K\""},
        {BESIDE_GOOD("t", "F4", "2,3", "0,3"), "its rows are not whole blocks of 2"},
    };
    for (int i = 0; i < COUNT(files); i++) {
        write_model(MODEL, files[i][0], 7);
        am_checkpoint *checkpoint = open_checkpoint(MODEL);
        am_tensor out = am_vector((char[3]){0}, 3, AM_U8);
        CHECK_EQUAL(am_checkpoint_count(checkpoint), 2);
        check_holds(checkpoint, "good", 3, 4);
        CHECK_STATUS(am_checkpoint_read(checkpoint, "t", &out), AM_ERR_UNSUPPORTED);
        CHECK_STATUS(am_checkpoint_describe(checkpoint, "t", &out), AM_ERR_UNSUPPORTED);
        CHECK_SAYS(NULL, MODEL ": tensor \"t\": %s", files[i][1]);
        am_checkpoint_close(checkpoint);
    }
}

static void metadata_may_hold_anything(void **state)
{
    (void)state;
#define WITH_METADATA(text) "{'__metadata__':" text "," ENTRY("t", "U8", "4", "0,4") "}"
    static const char *const headers[] = {
        WITH_METADATA("{'a':'x\\u0000y','\\u0000':''}"),
        WITH_METADATA("{'half a pair':'\\ud83d','latin-1':'\xE9'}"),
        WITH_METADATA("{'twice':'1','twice':'2'}"),
        WITH_METADATA("{'json':'{\\'a\\':[1,\\'}','path':'C:\\\\'}"),
        WITH_METADATA("{'seed':18446744073709551616,'loss':[NaN,{}]}"),
        "\r\n" WITH_METADATA("null") "\r\n  ",
    };
    for (int i = 0; i < COUNT(headers); i++) {
        describe("%s", headers[i]);
        write_model(MODEL, headers[i], 4);
        am_checkpoint *checkpoint = open_checkpoint(MODEL);
        check_holds(checkpoint, "t", 0, 4);
        am_checkpoint_close(checkpoint);
    }
}

static void refuses_every_truncation(void **state)
{
    (void)state;
    static const char header[] = ONLY("t", "F32", "2,3", "0,24");
    write_model(MODEL, header, 24);
    for (off_t size = 8 + (off_t)strlen(header) + 23; size >= 0; size--) {
        CHECK(truncate(MODEL, size) == 0);
        check_refused(MODEL, AM_ERR_FORMAT, "truncated");
    }
}

static void names_foreign_files(void **state)
{
    (void)state;
    static const struct {
        char opening[48];
        const char *cause;
    } files[] = {
        {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
        {"PK\3\4\0\0\x08\x08", "PyTorch .bin"},
        {"\x80\2\x8A\x0Al\xFC\x9C", "pickle"},
        {"<!DOCTYPE html>", "web page"},
        {"\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF{}", "header length is 18446744073709551615 bytes"},
        {"", "not a safetensors file"},
    };
    for (int i = 0; i < COUNT(files); i++) {
        write_bytes(MODEL, files[i].opening, sizeof files[i].opening);
        check_refused(MODEL, AM_ERR_FORMAT, files[i].cause);
    }
    CHECK(mkfifo("pipe", 0600) == 0);
    check_refused("pipe", AM_ERR_FORMAT, "not a regular file");
    check_refused("absent", AM_ERR_SYSTEM, "No such file");
}

static void notices_changes_after_opening(void **state)
{
    (void)state;
    write_model(MODEL, ONLY("t", "U8", "64", "0,64"), 64);
    write_model("twin", ONLY("u", "U8", "64", "0,64"), 64);
    am_checkpoint *checkpoint = open_checkpoint(MODEL);
    char bytes[64] = {0};
    am_tensor out = am_vector(bytes, sizeof bytes, AM_U8);
    CHECK(truncate(MODEL, 100) == 0);
    CHECK_STATUS(am_checkpoint_read(checkpoint, "t", &out), AM_ERR_FORMAT);
    CHECK_SAYS(NULL, MODEL ": tensor \"t\": the file shrank");
    CHECK(rename("twin", MODEL) == 0);
    CHECK_STATUS(am_checkpoint_read(checkpoint, "t", &out), AM_ERR_FORMAT);
    CHECK_SAYS(NULL, "modified or replaced");
    am_checkpoint_close(checkpoint);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(refuses_bad_requests),          TEST(refuses_inconsistent_headers),
        TEST(refuses_every_truncation),      TEST(names_foreign_files),
        TEST(notices_changes_after_opening), TEST(an_unsupported_tensor_leaves_the_others_readable),
        TEST(metadata_may_hold_anything),
    };
    return cmocka_run_group_tests(tests, make_data, NULL);
}
