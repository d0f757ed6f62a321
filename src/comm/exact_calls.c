/* Exact sums and dot products. Each rank adds its terms to a superaccumulator, one all-reduce of
 * integers adds those up, and every rank rounds the total. */
#include "allmesh/exact.h"
#include "comm/fast_path.h"
#include "comm/run.h"
#include "device/staging.h"
#include "reduce/exact.h"

/* The all-reduce's purpose is part of its signature, and a mismatch's message quotes it. */
static const char *purpose_of(struct am__exact_form form)
{
    if (form.dtype == AM_F64)
        return form.is_dot ? "exact_dot(f64)" : "exact_sum(f64)";
    if (form.dtype == AM_F32)
        return form.is_dot ? "exact_dot(f32)" : "exact_sum(f32)";
    return form.is_dot ? "exact_dot" : "exact_sum";
}

/* The fast path would trace the call as a plain all-reduce, so tracing leaves it to the engine. */
AM__FLATTEN static enum am__fast_outcome
merge_quickly(am_comm *comm, const char *purpose, int64_t *words, size_t count, am_stats *stats)
{
    struct am__small_call call = {AM_ALL_REDUCE, AM_SUM,        0,     AM_I64,
                                  (char *)words, (char *)words, count, .length = count};
    if (am__is_tracing(comm->tracer) || !am__check_small(&call, &comm->link))
        return AM__NOT_BEGUN;
    call.signature = am__sign_variant(am__sign_small(&call, comm->link.size, 0, 1, &count),
                                      am__fold_text(0, purpose));
    return am__fast_path(comm, &call, NULL, stats);
}

/* What a rank brings to the all-reduce. */
struct contribution {
    struct am__exact_form form;
    am_status status; /* if it is bad, this thread's error says why, and there is no sum */
    struct am__superaccumulator sum;
    double timeout;
    const char *label;
};

/* A rank that has failed still takes its turn, so that the others hear of it. */
static am_status merge_and_round(am_comm *comm, const struct contribution *own, void *out)
{
    const char *purpose = purpose_of(own->form);
    int64_t words[AM__MOST_PACKED_WORDS];
    size_t count = own->status == AM_OK ? am__pack_sum(&own->sum, own->form, words) : 0;
    am_stats stats = {.struct_size = sizeof stats};
    enum am__fast_outcome outcome =
        count ? merge_quickly(comm, purpose, words, count, &stats) : AM__NOT_BEGUN;
    if (outcome != AM__SUCCEEDED) {
        struct am__task task;
        am__task_init(&task);
        task.purpose = purpose;
        task.header_posted = outcome == AM__HEADER_POSTED;
        am_tensor vector = am_vector(words, count, AM_I64);
        task.call = (am_call){.kind = AM_ALL_REDUCE,
                              .op = AM_SUM,
                              .in = vector,
                              .out = vector,
                              .timeout = own->timeout,
                              .label = own->label};
        am__task_set_error(&task, own->status);
        if (am__is_tracing(comm->tracer)) /* which counts no task that has a purpose */
            am__count_call(comm->tracer, AM__COLLECTIVE_CALL);
        AM__TRY(am__run(comm, &task));
        stats = task.stats;
    }
    stats.name = own->form.is_dot ? "exact_dot" : "exact_sum";
    am__record_stats(comm, &stats, NULL);
    am__round_packed_sum(words, own->form, out);
    return AM_OK;
}

static am_status run_on_buffers(am_comm *comm, struct am__exact_form form, const void *a,
                                const void *b, void *out, size_t count)
{
    AM__TRY(am__check_handle(comm));
    struct contribution own;
    own.form = form;
    own.timeout = 0;
    own.label = NULL;
    own.status = am__check_exact(form, a, b, out, count);
    if (own.status == AM_OK)
        am__sum_buffers(&own.sum, form.dtype, a, b, count, &comm->link.parallel);
    return merge_and_round(comm, &own, out);
}

am_status am_exact_sum(am_comm *comm, const void *in, void *out, size_t count, am_dtype dtype)
{
    return run_on_buffers(comm, (struct am__exact_form){dtype, false}, in, NULL, out, count);
}

am_status am_exact_dot(am_comm *comm, const void *a, const void *b, void *out, size_t count,
                       am_dtype dtype)
{
    return run_on_buffers(comm, (struct am__exact_form){dtype, true}, a, b, out, count);
}

struct operand {
    struct am__layout layout;
    struct am__staging staging;
};

struct operands {
    struct operand in, times, out;
};

static am_status take_operand(struct operand *operand, const am_tensor *tensor, bool written,
                              void *stream)
{
    operand->staging.failed = false;
    return am__layout_staged(&operand->layout, tensor, written, &operand->staging, stream);
}

static am_status take_operands(struct operands *operands, const am_exact_call *call, bool is_dot)
{
    AM__TRY(take_operand(&operands->in, &call->in, false, call->stream));
    AM__TRY(am__check_exact_type(call->in.dtype));
    if (is_dot) {
        am_status status = take_operand(&operands->times, &call->times, false, call->stream);
        AM__TRY(am__in_context(status, "%s", "the second operand"));
        AM__TRY(am__check_shape("the second operand", &call->times, &call->in));
    }
    AM__TRY(take_operand(&operands->out, &call->out, true, call->stream));
    AM__CHECK_ARG(call->out.dtype == call->in.dtype &&
                      operands->out.layout.bytes == am__width(call->in.dtype),
                  "out must be one element of %s", am_dtype_name(call->in.dtype));
    return AM_OK;
}

static am_status read_call(const am_exact_call *given, am_exact_call *call)
{
    AM__TRY(am__read_sized(call, sizeof *call, AM__SIZE_THROUGH(am_exact_call, refusal), given,
                           "am_exact_call"));
    AM__CHECK_ARG(given, "the call is NULL");
    AM__CHECK_ARG(!call->refusal, "%s", call->refusal);
    AM__CHECK_ARG(!__builtin_isnan(call->timeout), "timeout is not a number");
    return AM_OK;
}

am_status am_exact_run(am_comm *comm, const am_exact_call *given)
{
    AM__TRY(am__check_handle(comm));
    am_exact_call call;
    struct operands operands;
    struct contribution own;
    own.status = read_call(given, &call);
    own.form = (struct am__exact_form){call.in.dtype, am__is_given(&call.times)};
    own.timeout = __builtin_isnan(call.timeout) ? 0 : call.timeout;
    own.label = call.label;
    if (own.status == AM_OK)
        own.status = take_operands(&operands, &call, own.form.is_dot);
    if (own.status == AM_OK)
        own.status =
            am__sum_layouts(&own.sum, own.form.dtype, &operands.in.layout,
                            own.form.is_dot ? &operands.times.layout : NULL, &comm->link.parallel);
    char result[sizeof(double)];
    AM__TRY(merge_and_round(comm, &own, result));
    AM__ASSUME(own.status == AM_OK);

    struct am__view out;
    am__view_of(&out, &operands.out.layout);
    am__view_write(&out, 0, out.bytes, result);
    am_status status = operands.out.staging.failed ? AM_ERR_DEVICE : AM_OK;
    return am__record_error(comm, am__in_context(status, "%s", purpose_of(own.form)));
}
