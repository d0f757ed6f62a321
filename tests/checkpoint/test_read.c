/* Reading tensors and slices from a sound safetensors file. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>

#include "checkpoint_files.h"
#include "support/oracle.h"

enum { GAP = 0xA5 };

static void lists_and_reads_tensors(void **state)
{
    (void)state;
    /* clang-format off */
    write_model(MODEL, "{'__metadata__':{'format':'pt'},"
                       ENTRY("scalar", "F64", "", "24,32") ","
                       ENTRY("matrix", "F32", "2,3", "0,24") ","
                       ENTRY("\\u00e9mpty", "I8", "4,0", "24,24") "}   ", 32);
    /* clang-format on */
    am_checkpoint *checkpoint = open_checkpoint(MODEL);
    CHECK(chdir("/") == 0);
    CHECK_EQUAL(am_checkpoint_count(checkpoint), 3);
    CHECK_TEXT(am_checkpoint_name(checkpoint, 0), "matrix");
    CHECK_TEXT(am_checkpoint_name(checkpoint, 1), "scalar");
    CHECK(!am_checkpoint_name(checkpoint, 3));
    check_holds(checkpoint, "matrix", 0, 24);
    check_holds(checkpoint, "scalar", 24, 8);
    check_holds(checkpoint, "\xC3\xA9mpty", 24, 0);
    am_checkpoint_close(checkpoint);
}

static void knows_every_type(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        am_dtype dtype;
        size_t bits;
    } types[] = {
        {"BOOL", AM_BOOL, 8},
        {"U8", AM_U8, 8},
        {"I8", AM_I8, 8},
        {"U16", AM_U16, 16},
        {"I16", AM_I16, 16},
        {"U32", AM_U32, 32},
        {"I32", AM_I32, 32},
        {"U64", AM_U64, 64},
        {"I64", AM_I64, 64},
        {"F16", AM_F16, 16},
        {"BF16", AM_BF16, 16},
        {"F32", AM_F32, 32},
        {"F64", AM_F64, 64},
        {"F8_E4M3", AM_F8_E4M3, 8},
        {"F8_E5M2", AM_F8_E5M2, 8},
        {"F8_E4M3FNUZ", AM_OPAQUE(1), 8},
        {"F8_E5M2FNUZ", AM_OPAQUE(1), 8},
        {"F8_E8M0", AM_OPAQUE(1), 8},
        {"C64", AM_OPAQUE(8), 64},
        {"F6_E2M3", AM_PACKED(4, 3), 6},
        {"F6_E3M2", AM_PACKED(4, 3), 6},
        {"F4", AM_PACKED(2, 1), 4},
    };
    for (int i = 0; i < COUNT(types); i++) {
        char header[128];
        snprintf(header, sizeof header, ONLY("t", "%s", "8", "0,%zu"), types[i].name,
                 types[i].bits);
        write_model(MODEL, header, types[i].bits);
        am_checkpoint *checkpoint = open_checkpoint(MODEL);
        am_tensor tensor;
        CHECK_OK(am_checkpoint_describe(checkpoint, "t", &tensor));
        CHECK_EQUAL(tensor.dtype, types[i].dtype);
        check_holds(checkpoint, "t", 0, types[i].bits);
        am_checkpoint_close(checkpoint);
    }
}

/* Lays the dimensions out in a random order, some reversed and some with gaps. Gives the region's
 * elements, and the place of the first. */
static size_t random_strides(struct rng *rng, am_tensor *view, size_t *first)
{
    size_t span = 1;
    int innermost = view->ndim - 1 + (one_in(rng, 2) ? random_below(rng, view->ndim) : 0);
    *first = 0;
    for (int i = 0; i < view->ndim; i++) {
        int dim = (innermost - i) % view->ndim;
        span += one_in(rng, 4);
        view->strides[dim] = (ptrdiff_t)span;
        if (view->shape[dim] && one_in(rng, 5)) {
            view->strides[dim] *= -1;
            *first += span * (view->shape[dim] - 1);
        }
        span *= view->shape[dim] ? view->shape[dim] : 1;
    }
    return span;
}

/* The oracle, for 2-byte elements: one at a time. */
static void copy_slice(const am_tensor *whole, int cut, size_t start, const am_tensor *out,
                       char *to)
{
    for (size_t element = 0; element < am_tensor_bytes(out) / 2; element++) {
        size_t rest = element, from = 0, step = 1;
        ptrdiff_t place = 0;
        for (int dim = whole->ndim - 1; dim >= 0; dim--) {
            size_t index = rest % out->shape[dim];
            rest /= out->shape[dim];
            place += (ptrdiff_t)index * out->strides[dim];
            from += (index + (dim == cut ? start : 0)) * step;
            step *= whole->shape[dim];
        }
        memcpy(to + 2 * place, data + 2 * from, 2);
    }
}

static void check_random_slice(const am_checkpoint *checkpoint, struct rng *rng)
{
    am_tensor whole;
    CHECK_OK(am_checkpoint_describe(checkpoint, "t", &whole));
    int dim = random_below(rng, whole.ndim), length = (int)whole.shape[dim];
    int start = one_in(rng, 3) ? 0 : random_below(rng, length + 1);
    am_range range = {start,
                      one_in(rng, 3) ? length - start : random_below(rng, length - start + 1)};
    am_tensor out = whole;
    out.shape[dim] = range.length;
    size_t first, bytes = 2 * random_strides(rng, &out, &first);
    char *region = memset(allocate(bytes), GAP, bytes);
    char *expected = memset(allocate(bytes), GAP, bytes);
    out.data = region + 2 * first;
    copy_slice(&whole, dim, range.start, &out, expected + 2 * first);
    CHECK_OK(am_checkpoint_read_slice(checkpoint, "t", dim, range, &out));
    CHECK_BYTES(region, expected, bytes);
    free(region);
    free(expected);
}

static void slices_match_an_oracle(void **state)
{
    (void)state;
    static const struct {
        const char *header;
        size_t bytes;
        int cases;
    } files[] = {
        {ONLY("t", "BF16", "37", "0,74"), 74, 100},
        {ONLY("t", "I16", "3,1,5,4,7", "0,840"), 840, 1000},
        {ONLY("t", "F16", "2,601,499", "0,1199596"), 1199596, 20}, /* runs of several reads */
    };
    struct rng rng = {1};
    for (int i = 0; i < COUNT(files); i++) {
        write_model(MODEL, files[i].header, files[i].bytes);
        am_checkpoint *checkpoint = open_checkpoint(MODEL);
        for (int test = 0; test < files[i].cases; test++)
            check_random_slice(checkpoint, &rng);
        am_checkpoint_close(checkpoint);
    }
}

static void slices_packed_types_in_whole_blocks(void **state)
{
    (void)state;
    write_model(MODEL, ONLY("t", "F6_E2M3", "2,12", "0,18"), 18);
    am_checkpoint *checkpoint = open_checkpoint(MODEL);
    char bytes[12] = {0};
    am_tensor out = am_matrix(bytes, 2, 8, AM_PACKED(4, 3));
    CHECK_OK(am_checkpoint_read_slice(checkpoint, "t", 1, (am_range){4, 8}, &out));
    CHECK_BYTES(bytes, data + 3, 6);
    CHECK_BYTES(bytes + 6, data + 12, 6);
    CHECK_STATUS(am_checkpoint_read_slice(checkpoint, "t", 1, (am_range){2, 8}, &out),
                 AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "cuts a packed block");
    am_checkpoint_close(checkpoint);
}

/* Reads all columns but the first, side by side or transposed, to an odd address. */
static void check_converted(const am_checkpoint *checkpoint, am_dtype dtype, bool transposed)
{
    am_tensor whole;
    CHECK_OK(am_checkpoint_describe(checkpoint, "t", &whole));
    size_t rows = whole.shape[0], columns = whole.shape[1] - 1, width = am_dtype_size(dtype);
    size_t bytes = rows * columns * width;
    char *read = allocate(bytes + 2), *expected = allocate(bytes + 2);
    am_tensor out = am_matrix(read + 1, rows, columns, dtype);
    out.strides[0] = transposed ? 1 : (ptrdiff_t)columns;
    out.strides[1] = transposed ? (ptrdiff_t)rows : 1;
    for (size_t row = 0; row < rows; row++)
        for (size_t column = 0; column < columns; column++) {
            size_t to = transposed ? column * rows + row : row * columns + column;
            size_t from = row * whole.shape[1] + 1 + column;
            oracle_convert(dtype, expected + 1 + to * width, whole.dtype,
                           data + from * am_dtype_size(whole.dtype), 1);
        }
    CHECK_OK(am_checkpoint_read_slice(checkpoint, "t", 1, (am_range){1, columns}, &out));
    CHECK_BYTES(read, expected, bytes + 2);
    free(read);
    free(expected);
}

static void converts_between_float_types(void **state)
{
    (void)state;
    static const char *const names[] = {"F16", "BF16", "F32", "F64", "F8_E4M3", "F8_E5M2"};
    for (am_dtype from = AM_F16; from <= AM_F8_E5M2; from++) {
        char header[128];
        size_t bytes = 300 * am_dtype_size(from);
        snprintf(header, sizeof header, ONLY("t", "%s", "3,100", "0,%zu"), names[from - AM_F16],
                 bytes);
        write_model(MODEL, header, bytes);
        am_checkpoint *checkpoint = open_checkpoint(MODEL);
        for (am_dtype to = AM_F16; to <= AM_F8_E5M2; to++) {
            describe("%s to %s", am_dtype_name(from), am_dtype_name(to));
            for (int transposed = 0; transposed < 2 && to != from; transposed++)
                check_converted(checkpoint, to, transposed);
        }
        am_checkpoint_close(checkpoint);
    }
}

static void converts_runs_of_several_reads(void **state)
{
    (void)state;
    write_model(MODEL, ONLY("t", "F64", "2,40001", "0,640016"), 640016);
    am_checkpoint *checkpoint = open_checkpoint(MODEL);
    check_converted(checkpoint, AM_BF16, false);
    check_converted(checkpoint, AM_F32, true);
    am_checkpoint_close(checkpoint);
}

static void converts_scalars_and_empty_tensors_but_only_floats(void **state)
{
    (void)state;
    /* clang-format off */
    write_model(MODEL, "{" ENTRY("scalar", "F16", "", "0,2") ","
                       ENTRY("empty", "F16", "0", "2,2") ","
                       ENTRY("packed", "F4", "2", "2,3") ","
                       ENTRY("integer", "I8", "2", "3,5") "}", 5);
    /* clang-format on */
    am_checkpoint *checkpoint = open_checkpoint(MODEL);
    float values[2] = {0}, expected[2] = {0};
    oracle_convert(AM_F32, expected, AM_F16, data, 1);
    CHECK_OK(
        am_checkpoint_read(checkpoint, "scalar", &(am_tensor){.data = values, .dtype = AM_F32}));
    am_tensor out = am_vector(NULL, 0, AM_F32);
    CHECK_OK(am_checkpoint_read(checkpoint, "empty", &out));
    out = am_vector(values, 2, AM_F32);
    CHECK_STATUS(am_checkpoint_read(checkpoint, "packed", &out), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_checkpoint_read(checkpoint, "integer", &out), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_checkpoint_read(checkpoint, "empty", &out), AM_ERR_ARGUMENT);
    CHECK_BYTES(values, expected, sizeof values);
    am_checkpoint_close(checkpoint);
}

/* The bytes that this process has read, apart from those read here. */
static size_t bytes_read(void)
{
    static size_t own;
    char text[512] = {0};
    int file = open("/proc/self/io", O_RDONLY);
    ssize_t length = file < 0 ? 0 : read(file, text, sizeof text - 1);
    if (length <= 0)
        skip_because("the kernel does not count a process's reads");
    close(file);
    size_t others = strtoull(text + strlen("rchar:"), NULL, 10) - own;
    own += (size_t)length;
    return others;
}

static void reads_only_what_is_asked_for(void **state)
{
    (void)state;
    if (SANITIZED)
        skip_because("sanitizers read files of their own");
    write_model(MODEL, ONLY("t", "F32", "1024,1024", "0,4194304"), 4 << 20);
    size_t before = bytes_read();
    am_checkpoint *checkpoint = open_checkpoint(MODEL);
    CHECK_BELOW(bytes_read() - before, 128);
    void *memory = allocate(100 * 1024 * sizeof(float));
    am_tensor rows = am_matrix(memory, 100, 1024, AM_F32);
    am_tensor columns = am_matrix(memory, 1024, 100, AM_F32), transposed = columns;
    transposed.strides[0] = 1;
    transposed.strides[1] = 1024;
    const am_tensor *outs[] = {&rows, &columns, &transposed};
    for (int i = 0; i < COUNT(outs); i++) {
        before = bytes_read();
        CHECK_OK(am_checkpoint_read_slice(checkpoint, "t", i > 0, (am_range){7, 100}, outs[i]));
        CHECK_EQUAL(bytes_read() - before, am_tensor_bytes(outs[i]));
    }
    free(memory);
    am_checkpoint_close(checkpoint);
}

static long peak_kibibytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void a_strided_or_converted_read_needs_little_scratch(void **state)
{
    (void)state;
    if (SANITIZED)
        skip_because("sanitizers take memory of their own");
    write_model(MODEL, ONLY("t", "F64", "2,1048576", "0,16777216"), DATA_BYTES);
    am_checkpoint *checkpoint = open_checkpoint(MODEL);
    am_tensor out = am_matrix(memset(allocate(DATA_BYTES), GAP, DATA_BYTES), 2, 1 << 20, AM_F64);
    out.strides[0] = 1;
    out.strides[1] = 2;
    long before = peak_kibibytes();
    CHECK_OK(am_checkpoint_read(checkpoint, "t", &out));
    CHECK_BYTES((char *)out.data + 8, data + DATA_BYTES / 2, 8);
    out.dtype = AM_F32;
    CHECK_OK(am_checkpoint_read(checkpoint, "t", &out));
    CHECK_BELOW(peak_kibibytes() - before, 4096);
    free(out.data);
    am_checkpoint_close(checkpoint);
}

static void *read_repeatedly(void *checkpoint)
{
    char bytes[4096] = {0};
    am_tensor out = am_vector(bytes, sizeof bytes, AM_U8);
    for (size_t start = 0; start < 500; start++) {
        am_range range = {start, sizeof bytes};
        if (am_checkpoint_read_slice(checkpoint, "t", 0, range, &out) != AM_OK ||
            memcmp(bytes, data + start, sizeof bytes) != 0)
            return NULL;
    }
    return checkpoint;
}

static void threads_read_at_once(void **state)
{
    (void)state;
    write_model(MODEL, ONLY("t", "U8", "8192", "0,8192"), 8192);
    am_checkpoint *checkpoint = open_checkpoint(MODEL);
    pthread_t threads[4];
    for (int i = 0; i < COUNT(threads); i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, read_repeatedly, checkpoint), 0);
    for (int i = 0; i < COUNT(threads); i++) {
        void *result;
        pthread_join(threads[i], &result);
        CHECK(result);
    }
    am_checkpoint_close(checkpoint);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        /* First, while the peak of memory is low. */
        TEST(a_strided_or_converted_read_needs_little_scratch),
        TEST(lists_and_reads_tensors),
        TEST(knows_every_type),
        TEST(slices_match_an_oracle),
        TEST(slices_packed_types_in_whole_blocks),
        TEST(converts_between_float_types),
        TEST(converts_runs_of_several_reads),
        TEST(converts_scalars_and_empty_tensors_but_only_floats),
        TEST(reads_only_what_is_asked_for),
        TEST(threads_read_at_once),
    };
    return cmocka_run_group_tests(tests, make_data, NULL);
}
