/* A GGUF model in one file, or split into parts named NAME-00001-of-00003.gguf. Each part is a
 * whole GGUF file whose keys give its place in the set; the first also holds the model's keys. */
#include "checkpoint/checkpoint.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "checkpoint/gguf.h"

#define FIVE_DIGITS "[0-9][0-9][0-9][0-9][0-9]"
#define UNSTATED SIZE_MAX

struct split_keys {
    size_t index; /* from 0 */
    size_t count;
    size_t tensors; /* in all parts, or UNSTATED */
};

struct am__gguf_part_name am__gguf_part_name(const char *name)
{
    if (fnmatch("*-" FIVE_DIGITS "-of-" FIVE_DIGITS ".gguf", name, FNM_CASEFOLD) != 0)
        return (struct am__gguf_part_name){0};
    size_t stem = strlen(name) - strlen("-00001-of-00003.gguf");
    return (struct am__gguf_part_name){.stem = stem,
                                       .number = strtoul(name + stem + strlen("-"), NULL, 10),
                                       .count =
                                           strtoul(name + stem + strlen("-00001-of-"), NULL, 10)};
}

static am_status check_name(const char *name, struct split_keys keys)
{
    struct am__gguf_part_name named = am__gguf_part_name(name);
    if (keys.count <= 1) { /* a model that was merged again has a count of 0 */
        AM__CHECK_FORMAT(named.count <= 1,
                         "its name says part %zu of %zu, but its keys say that it is not split",
                         named.number, named.count);
        return AM_OK;
    }
    AM__CHECK_FORMAT(keys.index < keys.count, "split.no is missing, or not below split.count, %zu",
                     keys.count);
    AM__CHECK_FORMAT(named.count,
                     "it is part %zu of %zu, and the others can be found only if its name ends in "
                     "-%05zu-of-%05zu.gguf",
                     keys.index + 1, keys.count, keys.index + 1, keys.count);
    AM__CHECK_FORMAT(named.number == keys.index + 1 && named.count == keys.count,
                     "its name says part %zu of %zu, but its keys say part %zu of %zu",
                     named.number, named.count, keys.index + 1, keys.count);
    return AM_OK;
}

static am_status load_file(am_checkpoint *checkpoint, const char *name,
                           struct am__gguf_model *model, struct split_keys *keys)
{
    AM__TRY(
        am__shard_load(&checkpoint->shards, checkpoint->folder, name, am__gguf_read_header, model));
    const struct am__metadata *metadata = &checkpoint->shards->metadata;
    *keys = (struct split_keys){.index = UNSTATED, .tensors = UNSTATED};
    AM__TRY(am__gguf_get_count(metadata, "split.no", &keys->index));
    AM__TRY(am__gguf_get_count(metadata, "split.count", &keys->count));
    AM__TRY(am__gguf_get_count(metadata, "split.tensors.count", &keys->tensors));
    return check_name(name, *keys);
}

/* Loads the part with that number, from 1. *tensors is the total that the parts so far stated. */
static am_status load_part(am_checkpoint *checkpoint, size_t number, struct am__gguf_model *model,
                           size_t *tensors)
{
    char name[sizeof checkpoint->name];
    memcpy(name, checkpoint->name, sizeof name);
    char *digits = name + am__gguf_part_name(name).stem + 1;
    for (size_t place = 5, rest = number; place--; rest /= 10)
        digits[place] = (char)('0' + rest % 10);
    am__checkpoint_match_case(checkpoint, name);
    struct split_keys keys;
    am_status status = load_file(checkpoint, name, model, &keys);
    AM__TRY(am__in_context(status, "part \"%s\"", name));
    if (*tensors == UNSTATED)
        *tensors = keys.tensors;
    AM__CHECK_FORMAT(
        keys.tensors == UNSTATED || keys.tensors == *tensors,
        "part \"%s\" belongs to a model of %zu tensors, the earlier parts to one of %zu", name,
        keys.tensors, *tensors);
    return AM_OK;
}

/* Loads the named file if it is whole or a first part, and else the first part in its place. */
static am_status load_first(am_checkpoint *checkpoint, struct am__gguf_model *model,
                            struct split_keys *keys)
{
    struct am__gguf_part_name named = am__gguf_part_name(checkpoint->name);
    if (named.number <= 1 || named.number > named.count)
        return load_file(checkpoint, checkpoint->name, model, keys);
    *keys = (struct split_keys){.count = named.count, .tensors = UNSTATED};
    return load_part(checkpoint, 1, model, &keys->tensors);
}

am_status am__checkpoint_load_gguf(am_checkpoint *checkpoint)
{
    struct am__gguf_model model = {0};
    struct split_keys keys;
    AM__TRY(load_first(checkpoint, &model, &keys));
    if (keys.count <= 1)
        return AM_OK;
    for (size_t number = 2; number <= keys.count; number++)
        AM__TRY(load_part(checkpoint, number, &model, &keys.tensors));
    AM__CHECK_FORMAT(keys.tensors == UNSTATED || keys.tensors == model.used.tensors,
                     "split.tensors.count is %zu, but the %zu parts hold %zu tensors", keys.tensors,
                     keys.count, model.used.tensors);
    return AM_OK;
}
