/* The mesh as a value, and the places that a job's ranks take in it. */
#include <sched.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "support/calls.h"
#include "support/job.h"

#define MESH(...) (&(am_mesh){.struct_size = sizeof(am_mesh), __VA_ARGS__})

static void check_members(const am_mesh *mesh, int rank, am_axis axis, const int *expected,
                          int count)
{
    int members[MOST_RANKS];
    CHECK_EQUAL(am_mesh_axis_size(mesh, axis), count);
    CHECK_OK(am_mesh_members(mesh, rank, axis, members));
    CHECK_BYTES(members, expected, count * sizeof *members);
}

#define CHECK_MEMBERS(mesh, rank, axis, ...) \
    check_members(mesh, rank, axis, (int[]){__VA_ARGS__}, COUNT(((int[]){__VA_ARGS__})))

static void groups_along_each_axis(void **state)
{
    (void)state;
    const am_mesh *flat = MESH(2, 3), *deep = MESH(2, 3, 4);
    CHECK_MEMBERS(flat, 2, AM_AXIS_TP, 2, 3);
    CHECK_MEMBERS(flat, 3, AM_AXIS_PP, 1, 3, 5);
    CHECK_MEMBERS(flat, 3, AM_AXIS_DP, 3);
    CHECK_MEMBERS(flat, 3, AM_AXIS_ALL, 0, 1, 2, 3, 4, 5);
    CHECK_MEMBERS(deep, 15, AM_AXIS_TP, 14, 15);
    CHECK_MEMBERS(deep, 15, AM_AXIS_PP, 13, 15, 17);
    CHECK_MEMBERS(deep, 15, AM_AXIS_DP, 3, 9, 15, 21);
}

static void an_axis_of_zero_means_one(void **state)
{
    (void)state;
    CHECK_EQUAL(am_mesh_size(&(am_mesh){0}), 1);
    CHECK_EQUAL(am_mesh_size(MESH(.pp = 3)), 3);
    CHECK_MEMBERS(MESH(.dp = 2), 1, AM_AXIS_TP, 1);
}

static void coordinates_to_rank_and_back(void **state)
{
    (void)state;
    const am_mesh *mesh = MESH(2, 3, 4);
    int expected = 0;
    for (int dp = 0; dp < 4; dp++) {
        for (int pp = 0; pp < 3; pp++) {
            for (int tp = 0; tp < 2; tp++) {
                int rank;
                am_coords coords = {tp, pp, dp}, back;
                CHECK_OK(am_mesh_rank(mesh, coords, &rank));
                CHECK_EQUAL(rank, expected++);
                CHECK_OK(am_mesh_coords(mesh, rank, &back));
                CHECK_BYTES(&back, &coords, sizeof back);
            }
        }
    }
    CHECK_EQUAL(am_mesh_size(mesh), expected);
}

static void check_stage(const am_mesh *mesh, int rank, am_stage expected)
{
    am_stage stage;
    CHECK_OK(am_mesh_stage(mesh, rank, &stage));
    CHECK_EQUAL(stage.index, expected.index);
    CHECK(stage.first == expected.first && stage.last == expected.last);
    CHECK_EQUAL(stage.previous, expected.previous);
    CHECK_EQUAL(stage.next, expected.next);
}

static void stages_and_their_neighbours(void **state)
{
    (void)state;
    check_stage(MESH(2, 3, 2), 7, (am_stage){0, true, false, AM_NO_RANK, 9});
    check_stage(MESH(2, 3, 2), 9, (am_stage){1, false, false, 7, 11});
    check_stage(MESH(2, 3, 2), 5, (am_stage){2, false, true, 3, AM_NO_RANK});
    check_stage(MESH(4), 2, (am_stage){0, true, true, AM_NO_RANK, AM_NO_RANK});
}

static void check_layers(size_t layers, const am_split *split, const size_t starts[4])
{
    for (int rank = 0; rank < 12; rank++) {
        am_range range;
        int stage = rank / 2 % 3;
        CHECK_OK(am_mesh_layers(MESH(2, 3, 2), rank, layers, split, &range));
        CHECK_EQUAL(range.start, starts[stage]);
        CHECK_EQUAL(range.start + range.length, starts[stage + 1]);
    }
}

static void layers_over_stages(void **state)
{
    (void)state;
    check_layers(7, NULL, (size_t[]){0, 3, 5, 7});
    check_layers(2, NULL, (size_t[]){0, 1, 2, 2});
    check_layers(12, &(am_split){.weights = (uint32_t[]){3, 1, 1}}, (size_t[]){0, 7, 9, 12});
    check_layers(12, &(am_split){.counts = (size_t[]){2, 9, 1}}, (size_t[]){0, 2, 11, 12});
}

static void bad_questions_are_refused(void **state)
{
    (void)state;
    const am_coords outside[] = {{2, 0, 0},  {0, 3, 0},  {0, 0, 1},
                                 {-1, 1, 0}, {0, -1, 0}, {0, 0, -1}};
    int rank;
    for (int i = 0; i < COUNT(outside); i++) {
        CHECK_STATUS(am_mesh_rank(MESH(2, 3), outside[i], &rank), AM_ERR_ARGUMENT);
        CHECK_SAYS(NULL, "outside a mesh of tp 2 x pp 3 x dp 1");
    }
    CHECK_STATUS(am_mesh_coords(MESH(2, 3), 6, &(am_coords){0}), AM_ERR_ARGUMENT);
    CHECK_SAYS(NULL, "no rank 6");
    CHECK_STATUS(am_mesh_stage(MESH(2, 3), -1, &(am_stage){0}), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_mesh_members(MESH(2, 3), 0, 0, &rank), AM_ERR_ARGUMENT);
    CHECK_STATUS(am_mesh_layers(MESH(2, 3), 0, 12, NULL, NULL), AM_ERR_ARGUMENT);
    CHECK_EQUAL(am_mesh_axis_size(MESH(2, 3), AM_AXIS_ALL + 1), 0);
    CHECK_EQUAL(am_mesh_size(NULL), 0);
    CHECK_EQUAL(am_mesh_size(MESH(-2, -3)), 0);
    CHECK_SAYS(NULL, "negative");
    CHECK_EQUAL(am_mesh_size(MESH(1 << 16, 1 << 16, 1 << 30)), 0);
}

static void devices_are_read_from_this_machine(void **state)
{
    (void)state;
    am_device_info info;
    struct sysinfo system;
    cpu_set_t cpus;
    CHECK(sysinfo(&system) == 0 && sched_getaffinity(0, sizeof cpus, &cpus) == 0);
    CHECK_OK(am_mesh_device(MESH(2), 1, &info));
    CHECK(info.device.kind == AM_DEVICE_CPU && info.device.index == 0);
    CHECK(info.name[0] && info.name[0] != ' ' && !strchr(info.name, '\n'));
    CHECK(info.memory_bytes > 1 << 20 && info.memory_bytes <= system.totalram * system.mem_unit);
    CHECK(info.compute_units >= 1 && info.compute_units <= CPU_COUNT(&cpus));
}

static const am_device_info planned[] = {{{AM_DEVICE_CPU, 0}, "host", 1 << 30, 8},
                                         {{AM_DEVICE_CUDA, 5}, "card", 80ull << 30, 132}};

static void devices_may_be_described(void **state)
{
    (void)state;
    am_device_info info;
    CHECK_OK(am_mesh_device(MESH(2, .described = planned), 1, &info));
    CHECK_TEXT(info.name, "card");
    CHECK(info.device.index == 5 && info.memory_bytes == 80ull << 30 && info.compute_units == 132);
    CHECK_STATUS(am_mesh_device(MESH(.devices = &planned[1].device), 0, &info), AM_ERR_UNSUPPORTED);
}

static void check_group(const am_place *place, am_axis axis, am_comm *comm, int coordinate)
{
    int32_t ranks[MOST_RANKS], own = place->rank;
    CHECK_EQUAL(am_rank(comm), coordinate);
    CHECK_OK(am_all_gather(comm, &own, ranks, 1, AM_I32));
    check_members(place->mesh, place->rank, axis, ranks, am_size(comm));
}

static void places_have_the_groups_of_the_mesh(struct rank *self)
{
    const am_mesh *meshes[] = {
        [1] = MESH(0), [4] = MESH(2, 2), [6] = MESH(2, 3), [12] = MESH(3, 2, 2)};
    const am_place *place;
    CHECK_OK(am_place_init(self->comm, meshes[self->size], &place));
    CHECK(place->rank == self->index && place->world == self->comm);
    check_group(place, AM_AXIS_TP, place->tp, place->coords.tp);
    check_group(place, AM_AXIS_PP, place->pp, place->coords.pp);
    check_group(place, AM_AXIS_DP, place->dp, place->coords.dp);
    check_stage(meshes[self->size], self->index, place->stage);
    am_place_destroy(place);
    check_usable(self->comm);
}

static void a_place_keeps_its_own_mesh(struct rank *self)
{
    am_device_info described[2] = {planned[0], planned[1]}, info;
    am_mesh mesh = {sizeof mesh, .pp = 2, .described = described};
    const am_place *place;
    CHECK_OK(am_place_init(self->comm, &mesh, &place));
    memset(described, 0, sizeof described);
    memset(&mesh, 0, sizeof mesh);
    CHECK(place->mesh->tp == 1 && place->mesh->pp == 2 && place->mesh->dp == 1);
    CHECK_EQUAL(place->device.kind, planned[self->index].device.kind);
    CHECK_OK(am_mesh_device(place->mesh, place->rank, &info));
    CHECK_TEXT(info.name, planned[self->index].name);
    am_place_destroy(place);
}

/* Along tp, each rank is a group of its own. */
static void one_group_cannot_bind(struct rank *self)
{
    const am_device devices[] = {{AM_DEVICE_CPU, 0}, {AM_DEVICE_CUDA, 1000}};
    const am_place *place;
    CHECK(am_place_init(self->comm, MESH(1, 2, .devices = devices), &place) != AM_OK && !place);
    CHECK_SAYS(self->comm, "place_init: on rank 1");
    check_usable(self->comm);
}

static void ranks_disagree_about_the_mesh(struct rank *self)
{
    const am_place *place;
    CHECK_STATUS(am_place_init(self->comm, self->index == 2 ? MESH(4) : MESH(2, 2), &place),
                 AM_ERR_MISMATCH);
    CHECK(!place);
    CHECK_SAYS(self->comm, "rank 2 passed tp 4 x pp 1 x dp 1, rank 0 passed 2 x 2 x 1");
    check_stuck(self->comm, AM_ERR_MISMATCH);
}

static void a_mesh_of_another_size(struct rank *self)
{
    const am_place *place;
    CHECK_STATUS(am_place_init(self->comm, MESH(2, 2), &place), AM_ERR_ARGUMENT);
    CHECK_SAYS(self->comm, "needs 4 ranks, not 3");
    check_usable(self->comm);
    CHECK_STATUS(am_place_init(self->comm, self->index == 1 ? NULL : MESH(3), &place),
                 AM_ERR_ARGUMENT);
    CHECK_SAYS(self->comm, "the mesh is NULL");
    CHECK(!place);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(groups_along_each_axis),
        cmocka_unit_test(an_axis_of_zero_means_one),
        cmocka_unit_test(coordinates_to_rank_and_back),
        cmocka_unit_test(stages_and_their_neighbours),
        cmocka_unit_test(layers_over_stages),
        cmocka_unit_test(bad_questions_are_refused),
        cmocka_unit_test(devices_are_read_from_this_machine),
        cmocka_unit_test(devices_may_be_described),
        ON_BOTH(places_have_the_groups_of_the_mesh, .sizes = {1, 4, 6, 12}),
        ON_BOTH(a_place_keeps_its_own_mesh, .sizes = {2}),
        ON_BOTH(one_group_cannot_bind, .sizes = {2}),
        ON_BOTH(ranks_disagree_about_the_mesh, .sizes = {4}),
        ON_BOTH(a_mesh_of_another_size, .sizes = {3}),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
