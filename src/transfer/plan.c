/* Plans and progress, and their stored forms: little-endian words of 64 bits. The first is a magic,
 * the second a version, and the last the XXH3-64 of those before it. */
#include "transfer/plan.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "util/error.h"

enum { STORED_VERSION = 1, WORD = sizeof(uint64_t), FRAME_WORDS = 3, MOST_WORDS = 8 };

static const struct form {
    char magic[WORD + 1];
    const char *name;
    size_t fields;
} plan_form = {"amplan\r\n", "plan", 3}, progress_form = {"amprog\r\n", "progress", 5};

am_status am__check_plan(const am_plan *plan)
{
    AM__CHECK_ARG(plan, "the plan is NULL");
    AM__CHECK_ARG(plan->width, "the plan's element width is 0");
    AM__CHECK_ARG(plan->chunk_elements, "the plan's budget is below one element of %zu bytes",
                  plan->width);
    AM__CHECK_ARG(plan->elements <= PTRDIFF_MAX / plan->width,
                  "%zu elements of %zu bytes are more than an address space holds", plan->elements,
                  plan->width);
    return AM_OK;
}

am_status am_plan_init(size_t elements, size_t width, size_t budget, am_plan *plan)
{
    am_plan made = {elements, width, width ? budget / width : 0};
    AM__TRY(am__check_plan(plan ? &made : NULL));
    if (plan)
        *plan = made;
    return AM_OK;
}

static size_t chunks_in(const am_plan *plan, size_t elements)
{
    return elements / plan->chunk_elements + (elements % plan->chunk_elements != 0);
}

size_t am_plan_bytes(const am_plan *plan)
{
    return am__check_plan(plan) == AM_OK ? plan->elements * plan->width : 0;
}

size_t am_plan_chunks(const am_plan *plan)
{
    return am__check_plan(plan) == AM_OK ? chunks_in(plan, plan->elements) : 0;
}

size_t am_plan_largest_chunk(const am_plan *plan)
{
    return am__check_plan(plan) == AM_OK ? am__chunk_bytes(plan, 0).length : 0;
}

am_range am__chunk_bytes(const am_plan *plan, size_t chunk)
{
    size_t start = chunk * plan->chunk_elements;
    return (am_range){start * plan->width,
                      am__min(plan->elements - start, plan->chunk_elements) * plan->width};
}

am_status am__check_boundary(const am_plan *plan, size_t elements, const char *role)
{
    if (elements == plan->elements ||
        (elements < plan->elements && elements % plan->chunk_elements == 0))
        return AM_OK;
    return am__fail(AM_ERR_ARGUMENT,
                    "%s, %zu, is neither the start of a chunk of %zu elements nor the end, %zu",
                    role, elements, plan->chunk_elements, plan->elements);
}

am_progress am__progress_at(const am_plan *plan, size_t elements, size_t restored)
{
    return (am_progress){elements, plan->elements, chunks_in(plan, elements),
                         chunks_in(plan, plan->elements), restored};
}

static am_status store(const struct form *form, const uint64_t *fields, unsigned char *stored)
{
    AM__CHECK_ARG(stored, "the place to store the %s is NULL", form->name);
    uint64_t words[MOST_WORDS] = {0, htole64(STORED_VERSION)};
    memcpy(words, form->magic, WORD);
    for (size_t i = 0; i < form->fields; i++)
        words[2 + i] = htole64(fields[i]);
    words[2 + form->fields] = htole64(XXH3_64bits(words, (2 + form->fields) * WORD));
    memcpy(stored, words, (FRAME_WORDS + form->fields) * WORD);
    return AM_OK;
}

static am_status load(const struct form *form, const void *stored, size_t bytes, uint64_t *fields)
{
    uint64_t words[MOST_WORDS] = {0};
    size_t whole = (FRAME_WORDS + form->fields) * WORD;
    AM__CHECK_FORMAT(stored && bytes >= 2 * WORD && memcmp(stored, form->magic, WORD) == 0,
                     "this is no stored %s", form->name);
    memcpy(words, stored, am__min(bytes, whole));
    AM__CHECK_FORMAT(le64toh(words[1]) == STORED_VERSION,
                     "the stored %s has version %" PRIu64 ", and this release reads %d", form->name,
                     le64toh(words[1]), STORED_VERSION);
    AM__CHECK_FORMAT(bytes == whole, "the stored %s has %zu bytes, not %zu", form->name, bytes,
                     whole);
    AM__CHECK_FORMAT(le64toh(words[2 + form->fields]) == XXH3_64bits(words, whole - WORD),
                     "the stored %s is damaged", form->name);
    for (size_t i = 0; i < form->fields; i++)
        fields[i] = le64toh(words[2 + i]);
    return AM_OK;
}

am_status am_plan_store(const am_plan *plan, unsigned char stored[AM_PLAN_STORED_BYTES])
{
    AM__TRY(am__check_plan(plan));
    return store(&plan_form, (uint64_t[]){plan->elements, plan->width, plan->chunk_elements},
                 stored);
}

am_status am_plan_load(const void *stored, size_t bytes, am_plan *plan)
{
    uint64_t fields[3];
    AM__CHECK_ARG(plan, "the plan is NULL");
    AM__TRY(load(&plan_form, stored, bytes, fields));
    am_plan loaded = {fields[0], fields[1], fields[2]};
    AM__CHECK_FORMAT(am__check_plan(&loaded) == AM_OK, "the stored plan is invalid: %s",
                     am__last_error());
    *plan = loaded;
    return AM_OK;
}

static am_status check_progress(const am_plan *plan, size_t elements, size_t restored)
{
    AM__TRY(am__check_boundary(plan, elements, "the progress"));
    return restored <= elements
               ? AM_OK
               : am__fail(AM_ERR_ARGUMENT, "more elements are restored than are in place");
}

am_status am_progress_store(const am_progress *progress, const am_plan *plan,
                            unsigned char stored[AM_PROGRESS_STORED_BYTES])
{
    AM__TRY(am__check_plan(plan));
    AM__CHECK_ARG(progress && progress->total_elements == plan->elements, "the progress is %s",
                  progress ? "not of this plan" : "NULL");
    AM__TRY(check_progress(plan, progress->elements, progress->restored));
    return store(&progress_form,
                 (uint64_t[]){plan->elements, plan->width, plan->chunk_elements, progress->elements,
                              progress->restored},
                 stored);
}

am_status am_progress_load(const void *stored, size_t bytes, const am_plan *plan,
                           am_progress *progress)
{
    uint64_t fields[5];
    AM__TRY(am__check_plan(plan));
    AM__CHECK_ARG(progress, "the progress is NULL");
    AM__TRY(load(&progress_form, stored, bytes, fields));
    if (fields[0] != plan->elements || fields[1] != plan->width ||
        fields[2] != plan->chunk_elements)
        return am__fail(AM_ERR_MISMATCH,
                        "the stored progress is of another plan: %" PRIu64 " elements of %" PRIu64
                        " bytes, in chunks of %" PRIu64,
                        fields[0], fields[1], fields[2]);
    AM__CHECK_FORMAT(check_progress(plan, fields[3], fields[4]) == AM_OK,
                     "the stored progress is invalid: %s", am__last_error());
    *progress = am__progress_at(plan, fields[3], fields[4]);
    return AM_OK;
}
