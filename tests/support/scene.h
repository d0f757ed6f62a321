/* One seeded general call, with its buffers and what they must hold afterwards. Each rank picks its
 * own strides, and whether to work in place. */
#ifndef TESTS_SUPPORT_SCENE_H
#define TESTS_SUPPORT_SCENE_H

#include "support/cut.h"
#include "support/sweep.h"

/* Not to be copied: the call points into it. */
struct scene {
    am_call call;
    struct canvas first, second; /* in place, both views are parts of the first */
    struct cut cut, concat;

    /* Ragged calls only. */
    size_t lengths[MOST_RANKS], told[MOST_RANKS];
    bool checks_lengths;
    bool falls_short; /* the call must give AM_ERR_CAPACITY, and name short_rank */
    int short_rank;
};

/* Each of these fills in a scene. */
void scene_reduce(struct draw *draw, struct scene *scene); /* or all-reduce */
void scene_gather(struct draw *draw, struct scene *scene); /* or all-gather */
void scene_scatter(struct draw *draw, struct scene *scene);
void scene_reduce_scatter(struct draw *draw, struct scene *scene);
void scene_all_to_all_across(struct draw *draw, struct scene *scene);
void scene_all_to_all_along(struct draw *draw, struct scene *scene);
void scene_broadcast(struct draw *draw, struct scene *scene);
void scene_ragged_gather(struct draw *draw, struct scene *scene); /* or all-gather */
void scene_exchange(struct draw *draw, struct scene *scene);

/* To fill one in by hand. These free the array. */
void scene_input(struct draw *draw, struct scene *scene, struct array input);
void scene_output(struct draw *draw, struct scene *scene, struct array result);

/* Each of these frees the buffers. After a failure the output alone is unspecified. */
void scene_verify(struct scene *scene);
void scene_verify_failed(struct scene *scene);

#endif
