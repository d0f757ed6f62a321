/* Sharded checkpoints, and finding a checkpoint in a folder. */
#include <fcntl.h>
#include <sys/resource.h>

#include "checkpoint_files.h"

static void reads_a_hugging_face_cache(void **state)
{
    (void)state;
    CHECK(mkdir("blobs", 0700) == 0 && mkdir("snapshot", 0700) == 0);
    write_model("blobs/1", "{" ENTRY("z", "U8", "4", "0,4") "," ENTRY("a", "U8", "2", "4,6") "}",
                6);
    write_model("blobs/2", "{" ENTRY("x", "U8", "1", "0,1") "," ENTRY("m", "U8", "8", "1,9") "}",
                9);
    write_json("blobs/3", "{'metadata':{},'weight_map':{'z':'1.safetensors','m':'2.safetensors',"
                          "'a':'1.safetensors'}}");
    CHECK(symlink("../blobs/1", "snapshot/1.safetensors") == 0);
    CHECK(symlink("../blobs/2", "snapshot/2.safetensors") == 0);
    CHECK(symlink("../blobs/3", "snapshot/" INDEX) == 0);
    const char *paths[] = {"snapshot", "snapshot/", ("snapshot/" INDEX)};
    for (int i = 0; i < COUNT(paths); i++) {
        am_checkpoint *checkpoint = open_checkpoint(paths[i]);
        CHECK_EQUAL(am_checkpoint_count(checkpoint), 3); /* the index does not list x */
        CHECK_TEXT(am_checkpoint_name(checkpoint, 0), "a");
        check_holds(checkpoint, "a", 4, 2);
        check_holds(checkpoint, "m", 1, 8);
        check_holds(checkpoint, "z", 0, 4);
        am_checkpoint_close(checkpoint);
    }
}

static void write_numbered_shards(size_t shards)
{
    FILE *index = create(INDEX);
    put_json(index, "{'weight_map':{");
    for (size_t i = 1; i <= shards; i++) {
        char name[32], header[128];
        snprintf(name, sizeof name, "%zu", i);
        snprintf(header, sizeof header, ONLY("%zu", "U8", "%zu", "0,%zu"), i, i, i);
        write_model(name, header, i);
        fprintf(index, "\"%s\":\"%s\"%s", name, name, i < shards ? "," : "}}");
    }
    fclose(index);
}

static void has_more_shards_than_descriptors(void **state)
{
    (void)state;
    enum { SHARDS = 300 };
    write_numbered_shards(SHARDS);
    struct rlimit usual;
    CHECK(getrlimit(RLIMIT_NOFILE, &usual) == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, usual.rlim_max}) == 0);
    am_checkpoint *checkpoint = open_checkpoint(".");
    CHECK_EQUAL(am_checkpoint_count(checkpoint), SHARDS);
    for (size_t i = 0; i < SHARDS; i++) {
        const char *name = am_checkpoint_name(checkpoint, i);
        check_holds(checkpoint, name, 0, strtoul(name, NULL, 10));
    }
    am_checkpoint_close(checkpoint);
    CHECK(setrlimit(RLIMIT_NOFILE, &usual) == 0);
}

static void refuses_bad_indexes(void **state)
{
    (void)state;
    CHECK(mkdir("in", 0700) == 0);
    write_model("outside", ONLY("t", "U8", "4", "0,4"), 4);
    write_model("in/good", ONLY("t", "U8", "4", "0,4"), 4);
    write_model("in/twin", ONLY("t", "U8", "4", "0,4"), 4);
    write_model("in/short", ONLY("t", "U8", "4", "0,4"), 3);
    static const char *const indexes[][2] = {
        {"{'weight_map':{'t':'../outside'}}", "outside the index's folder"},
        {"{'weight_map':{'t':'./../outside'}}", "outside the index's folder"},
        {"{'weight_map':{'t':'/in/good'}}", "outside the index's folder"},
        {"{'weight_map':{'t':'short'}}", "\"short\", listed for tensor \"t\": truncated"},
        {"{'weight_map':{'u':'good'}}", "tensor \"u\" is not in \"good\""},
        {"{'weight_map':{'t':'good','t':'twin'}}", "lists \"t\" twice"},
        {"{'weight_map':{'t':7}}", "tensor \"t\" has no file name"},
        {"{'n_head':12}", "no \"weight_map\""},
        {"{'weight_map':\n{", "JSON at line 2"},
    };
    for (int i = 0; i < COUNT(indexes); i++) {
        write_json("in/" INDEX, indexes[i][0]);
        check_refused("in/" INDEX, AM_ERR_FORMAT, indexes[i][1]);
    }
    write_json("in/" INDEX, "{'weight_map':{'t':'gone'}}");
    check_refused("in", AM_ERR_SYSTEM, "\"gone\", listed for tensor \"t\": cannot open");
}

static void reads_an_index_as_editors_and_scripts_save_it(void **state)
{
    (void)state;
    write_model("1", ONLY("t", "U8", "4", "0,4"), 4);
    static const char *const indexes[] = {
        "\xEF\xBB\xBF{\r\n\t'weight_map' : {\r\n\t\t't' : '1'\r\n\t}\r\n}\r\n",
        "{'weight_map':{'\\u0074':'1'},'metadata':{'loss':NaN,'note':'\\u0000'},'version':1}",
    };
    for (int i = 0; i < COUNT(indexes); i++) {
        write_json(INDEX, indexes[i]);
        am_checkpoint *checkpoint = open_checkpoint(INDEX);
        check_holds(checkpoint, "t", 0, 4);
        am_checkpoint_close(checkpoint);
    }
}

static void leaves_a_closed_standard_stream_closed(void **state)
{
    (void)state;
    write_model(MODEL, ONLY("t", "U8", "4", "0,4"), 4);
    int input = dup(STDIN_FILENO);
    close(STDIN_FILENO);
    am_checkpoint *checkpoint = open_checkpoint(MODEL);
    bool is_taken = fcntl(STDIN_FILENO, F_GETFD) >= 0;
    check_holds(checkpoint, "t", 0, 4);
    am_checkpoint_close(checkpoint);
    dup2(input, STDIN_FILENO);
    close(input);
    CHECK(!is_taken);
}

static void check_folder_gives(const char *name)
{
    am_checkpoint *checkpoint = open_checkpoint(".");
    CHECK_TEXT(am_checkpoint_name(checkpoint, 0), name);
    am_checkpoint_close(checkpoint);
}

static void chooses_within_a_folder(void **state)
{
    (void)state;
    write_json("._one.safetensors", "what macOS leaves behind");
    check_refused(".", AM_ERR_FORMAT, "holds no .safetensors file");
    write_model("one.safetensors", ONLY("one", "U8", "1", "0,1"), 1);
    check_folder_gives("one");
    write_model("two.safetensors", ONLY("two", "U8", "1", "0,1"), 1);
    check_refused(".", AM_ERR_FORMAT, "both one.safetensors and two.safetensors");
    write_json("any.safetensors.index.json", "{'weight_map':{'two':'two.safetensors'}}");
    check_folder_gives("two");
    write_model(MODEL, ONLY("model", "U8", "1", "0,1"), 1);
    check_folder_gives("model");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(reads_a_hugging_face_cache), TEST(has_more_shards_than_descriptors),
        TEST(refuses_bad_indexes),        TEST(reads_an_index_as_editors_and_scripts_save_it),
        TEST(chooses_within_a_folder),    TEST(leaves_a_closed_standard_stream_closed),
    };
    return cmocka_run_group_tests(tests, make_data, NULL);
}
