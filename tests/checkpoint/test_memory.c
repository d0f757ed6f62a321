/* Opening a checkpoint in a process whose address space is limited. */
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "checkpoint_files.h"
#include "gguf_builder.h"
#include "support/job.h"

enum { KIB = 1 << 10, MIB = 1 << 20 };

static size_t address_space(void)
{
    char pages[32] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fgets(pages, sizeof pages, file));
    fclose(file);
    return strtoul(pages, NULL, 10) * (size_t)getpagesize();
}

/* Opens it in a child that may grow by `room` bytes. */
static am_status open_within(const char *path, size_t room)
{
    if (SLOW_BUILD)
        skip_because("sanitizers and emulators do not work under a limit on address space");
    size_t limit = address_space() + room;
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        am_checkpoint *checkpoint;
        signal(SIGSEGV, SIG_DFL); /* cmocka's handler would go on to the next test */
        setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit});
        _exit((int)am_checkpoint_open(path, &checkpoint));
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
    return (am_status)WEXITSTATUS(status);
}

/* Writes `item`, with its number in place of any %d, `count` times between the two ends. */
static void write_repeated(const char *path, const char *start, const char *item, int count,
                           const char *end)
{
    FILE *file = create(path);
    uint64_t length = 0;
    size_t prefix = strcmp(path, MODEL) == 0 ? sizeof length : 0;
    fwrite(&length, 1, prefix, file);
    put_json(file, start);
    for (int i = 0; i < count; i++) {
        char text[128];
        snprintf(text, sizeof text, item, i);
        put_json(file, text);
    }
    put_json(file, end);
    length = (uint64_t)ftell(file) - prefix;
    CHECK(fseek(file, 0, SEEK_SET) == 0);
    fwrite(&length, 1, prefix, file);
    fclose(file);
}

static void junk_takes_little_more_than_its_size(void **state)
{
    (void)state;
    static const struct {
        const char *path, *start, *item, *end;
        am_status status;
    } files[] = {
        {MODEL, "{'t':[", "{},", "{}]}", AM_ERR_FORMAT},
        {MODEL, "{", "'%d':{},", "'t':{}}", AM_ERR_FORMAT},
        {MODEL, "{'__metadata__':[", "{},", "{}]}", AM_OK},
        {INDEX, "{'weight_map':{'t':[", "{},", "{}]}}", AM_ERR_FORMAT},
        {INDEX, "{'metadata':[", "{},", "{}]}", AM_ERR_FORMAT},
    };
    for (int i = 0; i < COUNT(files); i++) {
        struct stat facts;
        write_repeated(files[i].path, files[i].start, files[i].item, 300000, files[i].end);
        CHECK(stat(files[i].path, &facts) == 0);
        CHECK_STATUS(open_within(files[i].path, (size_t)facts.st_size + MIB), files[i].status);
    }
}

static void running_short_is_a_lack_of_memory(void **state)
{
    (void)state;
    write_repeated(MODEL, "{", ENTRY("%d", "U8", "0", "0,0") ",", 4000, "'__metadata__':{}}");
    write_repeated(INDEX, "{'weight_map':{", "'%d':'" MODEL "',", 3999, "'3999':'" MODEL "'}}");
    size_t room = 0;
    for (am_status status; (status = open_within(INDEX, room)) != AM_OK; room += 64 * KIB) {
        CHECK_STATUS(status, AM_ERR_MEMORY);
        CHECK_BELOW(room, 16 * MIB);
    }
    CHECK(room > 0);
}

static void a_vocabulary_takes_under_twice_its_size(void **state)
{
    (void)state;
    save_vocabulary("m.gguf", 250000);
    size_t room = 0;
    for (am_status status; (status = open_within("m.gguf", room)) != AM_OK; room += 512 * KIB) {
        CHECK_STATUS(status, AM_ERR_MEMORY);
        CHECK_BELOW(room, 6 * MIB);
    }
}

static void a_false_count_takes_no_memory(void **state)
{
    (void)state;
    static const uint32_t types[] = {GGUF_U8, GGUF_STRING, GGUF_ARRAY};
    for (int i = 0; i < COUNT(types); i++) {
        struct gguf file = begin_gguf(0, 1);
        put_key(&file, "k", GGUF_ARRAY);
        put_array(&file, types[i], 1000000);
        save_gguf("m.gguf", &file);
        CHECK_STATUS(open_within("m.gguf", 512 * KIB), AM_ERR_FORMAT);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(junk_takes_little_more_than_its_size),
        TEST(running_short_is_a_lack_of_memory),
        TEST(a_vocabulary_takes_under_twice_its_size),
        TEST(a_false_count_takes_no_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
