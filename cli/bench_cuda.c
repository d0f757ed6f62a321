/* allmesh bench --device cuda: the f32 sum all-reduce on a thread for each rank, beside plain NCCL
 * and a device-to-device copy. A figure is the median over batches, from enqueueing until all
 * ranks' GPUs have finished. */
#include <allmesh.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <nccl.h>
#include <stdlib.h>

#include "clock.h"
#include "console.h"
#include "measure/options.h"

enum { BATCHES = 5, MOST_GPU_RANKS = 128 };
enum contender { ALLMESH, NCCL, COPY, CONTENDERS };

#define CUDA(call) check_cuda(#call, call)

static struct bench_options options;
static __typeof__(ncclAllReduce)
    *nccl_all_reduce; /* NULL if NCCL is missing, or ranks share GPUs */
static ncclComm_t nccl_comms[MOST_GPU_RANKS];
static double seconds[MAX_SIZES][CONTENDERS];

struct rank {
    am_comm *comm;
    am_call call;
    size_t count;
};

static void check_cuda(const char *call, cudaError_t error)
{
    if (error != cudaSuccess)
        die(EXIT_FAILURE, "%s: %s", call, cudaGetErrorString(error));
}

static void check(am_status status)
{
    if (status != AM_OK)
        die(EXIT_FAILURE, "%s", am_error(NULL));
}

static void call_once(const struct rank *self, enum contender contender)
{
    const am_call *call = &self->call;
    int rank = am_rank(self->comm);
    if (contender == ALLMESH)
        check(am_run(self->comm, call));
    else if (contender == COPY && rank == 0)
        CUDA(cudaMemcpyAsync((float *)call->in.data + self->count, call->in.data,
                             self->count * sizeof(float), cudaMemcpyDeviceToDevice, call->stream));
    else if (contender == NCCL &&
             nccl_all_reduce(call->in.data, call->out.data, self->count, ncclFloat32, ncclSum,
                             nccl_comms[rank], call->stream) != ncclSuccess)
        die(EXIT_FAILURE, "ncclAllReduce failed; NCCL_DEBUG=WARN tells why");
}

static double run_batch(const struct rank *self, enum contender contender, long calls)
{
    check(am_barrier(self->comm));
    double elapsed = -seconds_now();
    for (long i = 0; i < calls; i++)
        call_once(self, contender);
    CUDA(cudaStreamSynchronize(self->call.stream));
    elapsed += seconds_now();
    check(am_all_reduce(self->comm, &elapsed, &elapsed, 1, AM_F64, AM_MAX));
    return elapsed / (double)calls;
}

static void verify(const struct rank *self, enum contender contender)
{
    int ranks = am_size(self->comm), offsets = ranks * (ranks - 1) / 2;
    float *values = allocated(calloc(self->count + 1, sizeof *values));
    am_tensor host = am_vector(values, self->count, AM_F32);
    for (size_t i = 0; i < self->count; i++)
        values[i] = (float)(i % 1000) + (float)am_rank(self->comm);
    check(am_tensor_copy(&host, &self->call.in));
    run_batch(self, contender, 1);
    check(am_tensor_copy(&self->call.out, &host));
    for (size_t i = 0; i < self->count && contender != COPY; i++)
        if (values[i] != (float)(i % 1000) * (float)ranks + (float)offsets)
            die(EXIT_FAILURE, "element %zu of the sum is wrong", i);
    free(values);
}

static double measure(const struct rank *self, enum contender contender)
{
    verify(self, contender);
    double times[BATCHES];
    long calls = 1 + (long)(options.seconds / BATCHES / run_batch(self, contender, 2));
    for (int i = 0; i < BATCHES; i++)
        times[i] = run_batch(self, contender, calls);
    sort_doubles(times, BATCHES);
    return times[BATCHES / 2];
}

static am_status be_rank(const am_place *place, void *unused)
{
    (void)unused;
    cudaStream_t stream;
    CUDA(cudaSetDevice(place->device.index));
    CUDA(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    for (int i = 0; i < options.sizes.count; i++) {
        size_t count = options.sizes.bytes[i] / sizeof(float);
        float *memory;
        CUDA(cudaMalloc((void **)&memory, 2 * (count + 1) * sizeof *memory));
        struct rank self = {place->world,
                            {sizeof(am_call), AM_ALL_REDUCE, AM_SUM,
                             am_vector(memory, count, AM_F32),
                             am_vector(options.in_place ? memory : memory + count, count, AM_F32),
                             .stream = stream},
                            count};
        self.call.in.device = self.call.out.device = place->device;
        for (enum contender contender = 0; contender < CONTENDERS; contender++) {
            double time = contender != NCCL || nccl_all_reduce ? measure(&self, contender) : 0;
            if (place->rank == 0)
                seconds[i][contender] = time;
        }
        CUDA(cudaFree(memory));
    }
    CUDA(cudaStreamDestroy(stream));
    return AM_OK;
}

static void start_nccl(int ranks)
{
    void *library = dlopen("libnccl.so.2", RTLD_NOW);
    __typeof__(ncclCommInitAll) *start = library ? dlsym(library, "ncclCommInitAll") : NULL;
    if (start && start(nccl_comms, ranks, NULL) == ncclSuccess)
        nccl_all_reduce = dlsym(library, "ncclAllReduce");
}

/* On one GPU a two-shot all-reduce reads and writes 3 N - 1 vectors, and a copy 2. */
static void report(const am_group *group, const char *gpu, bool on_one_gpu)
{
    int ranks = am_group_size(group);
    json_t *rows = json_array();
    if (!options.json)
        printf("all_reduce of f32 on %d ranks, by %s; %s\n%12s %12s %12s %12s %s\n", ranks,
               am_group_backend(group), gpu, "bytes", "allmesh us", "NCCL us", "copy us",
               on_one_gpu ? "of the copy's rate" : "");
    for (int i = 0; i < options.sizes.count; i++) {
        const double *own = seconds[i];
        double share = own[COPY] / own[ALLMESH] * (3 * ranks - 1) / 2;
        json_array_append_new(rows, json_pack("{sI sf so* sf so*}", "bytes",
                                              (json_int_t)options.sizes.bytes[i], "time_us",
                                              own[ALLMESH] * 1e6, "nccl_us",
                                              nccl_all_reduce ? json_real(own[NCCL] * 1e6) : NULL,
                                              "copy_us", own[COPY] * 1e6, "share_of_copy_rate",
                                              on_one_gpu ? json_real(share) : NULL));
        if (options.json)
            continue;
        printf("%12zu %12.1f ", options.sizes.bytes[i], own[ALLMESH] * 1e6);
        printf(nccl_all_reduce ? "%12.1f" : "           -", own[NCCL] * 1e6);
        printf(on_one_gpu ? " %12.1f %.0f%%\n" : " %12.1f\n", own[COPY] * 1e6, 100 * share);
    }
    json_t *all = json_pack("{si ss ss so}", "ranks", ranks, "backend", am_group_backend(group),
                            "gpu", gpu, "results", rows);
    if (options.json)
        print_json(all);
    else
        json_decref(all);
    flush_output();
}

int main(int argc, char **argv)
{
    int gpus;
    am_device devices[MOST_GPU_RANKS];
    am_device_info first;
    am_group *group;
    options = parse_bench_options(argc, argv);
    check(am_device_describe((am_device){AM_DEVICE_CUDA, 0}, &first));
    CUDA(cudaGetDeviceCount(&gpus));
    int ranks = options.ranks ? options.ranks : gpus > 1 ? gpus : 2;
    if (ranks > MOST_GPU_RANKS)
        die(EXIT_USAGE, "--device cuda takes up to %d ranks", MOST_GPU_RANKS);
    for (int rank = 0; rank < ranks; rank++)
        devices[rank] = (am_device){AM_DEVICE_CUDA, rank % gpus};
    if (ranks <= gpus)
        start_nccl(ranks);
    am_mesh mesh = {sizeof mesh, .tp = ranks, .devices = devices};
    check(am_group_create(
        &(am_group_config){sizeof(am_group_config), &mesh, .workers = true, .unpinned = true},
        &group));
    check(am_group_run(group, be_rank, NULL));
    report(group, first.name, gpus == 1 && ranks > 1);
    am_group_destroy(group);
    return EXIT_SUCCESS;
}
