#include "reduce/subtree.h"

#include "reduce/tiles.h"
#include "tensor/dtype.h"
#include "util/fixed_tree.h"

struct am__terms am__take_subtree(struct am__terms *terms, const struct am__reduction *reduction)
{
    const struct am__term *list = terms->list;
    int end = list[0].first, count = 0;
    for (int i = 0; i < terms->count && list[i].first == end; i++)
        end += list[i].ranks;
    end = list[0].first + am__largest_subtree(list[0].first, end, reduction->parts);
    while (count < terms->count && list[count].first < end)
        count++;
    terms->list += count;
    terms->count -= count;
    return (struct am__terms){list, count, terms->are_inputs};
}

struct job {
    const struct am__reduction *reduction;
    struct am__terms terms;
    bool rounds;
    void *out;
};

static void reduce_elements(const struct job *job, size_t first, size_t count)
{
    const struct am__nodes nodes = {
        .terms = job->terms.list, .count = job->terms.count, .are_inputs = job->terms.are_inputs};
    am__reduce_nodes(job->reduction, &nodes, job->rounds, job->out, first, count);
}

void am__reduce_subtree(const struct am__reduction *reduction, struct am__terms subtree,
                        void *partial, size_t count)
{
    reduce_elements(&(struct job){reduction, subtree, false, partial}, 0, count);
}

void am__reduce_root(const struct am__reduction *reduction, struct am__terms tree, void *out,
                     size_t count)
{
    reduce_elements(&(struct job){reduction, tree, true, out}, 0, count);
}

static size_t term_width(const struct job *job)
{
    return job->terms.are_inputs ? am__width(job->reduction->dtype)
                                 : am__partial_width(job->reduction);
}

static void reduce_piece(const void *job, size_t offset, size_t bytes)
{
    size_t width = term_width(job);
    AM__ASSUME(width > 0);
    reduce_elements(job, offset / width, bytes / width);
}

static void reduce_in_parallel(const struct am__parallel *parallel, const struct job *job,
                               size_t count)
{
    const struct am__parallel finer = am__for_reducing(parallel, job->terms.count);
    if (finer.function && !job->reduction->combiner &&
        am__is_worth_spreading(&finer, count * term_width(job)))
        am__spread(&finer, count * term_width(job), reduce_piece, job);
    else
        reduce_elements(job, 0, count);
}

void am__parallel_reduce_subtree(const struct am__parallel *parallel,
                                 const struct am__reduction *reduction, struct am__terms subtree,
                                 void *partial, size_t count)
{
    reduce_in_parallel(parallel, &(struct job){reduction, subtree, false, partial}, count);
}

void am__parallel_reduce_root(const struct am__parallel *parallel,
                              const struct am__reduction *reduction, struct am__terms tree,
                              void *out, size_t count)
{
    reduce_in_parallel(parallel, &(struct job){reduction, tree, true, out}, count);
}
