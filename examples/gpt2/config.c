#include "config.h"

#include <errno.h>
#include <jansson.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "layers.h"

enum { DEFAULT_HEAD_WIDTH = 64 }; /* of every size that OpenAI published */

static void find_config_file(const char *model, char path[PATH_MAX])
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", model);
    struct stat facts;
    bool is_folder = stat(model, &facts) == 0 && S_ISDIR(facts.st_mode);
    snprintf(path, PATH_MAX, "%s/config.json", is_folder ? model : dirname(copy));
}

static json_t *load_json(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        fail("cannot read %s: %s", path, strerror(errno));
    (void)!fscanf(file, "\xEF\xBB\xBF"); /* skips a byte-order mark */
    json_error_t error;
    json_t *json = json_loadf(file, JSON_ALLOW_NUL, &error);
    fclose(file);
    if (!json)
        fail("%s: not valid UTF-8 JSON at line %d: %s", path, error.line, error.text);
    return json;
}

static void apply_config_file(struct config *config, const char *path)
{
    json_error_t error;
    json_t *json = load_json(path);
    int heads = (int)config->heads, scaled = true, scaled_by_layer = false;
    const char *activation = "gelu_new";
    if (json_unpack_ex(json, &error, 0, "{s?i s?F s?s s?b s?b}", "n_head", &heads,
                       "layer_norm_epsilon", &config->epsilon, "activation_function", &activation,
                       "scale_attn_weights", &scaled, "scale_attn_by_inverse_layer_idx",
                       &scaled_by_layer) != 0)
        fail("%s: a setting has the wrong type: %s", path, error.text);
    if (strcmp(activation, "gelu_new") != 0 && strcmp(activation, "gelu_pytorch_tanh") != 0)
        fail("%s: the activation is %s, and this example has only gelu_new", path, activation);
    if (!scaled || scaled_by_layer)
        fail("%s: this example scales attention only as the original GPT-2 does", path);
    config->heads = heads > 0 ? (size_t)heads : 0;
    json_decref(json);
}

struct config read_config(const struct weights *weights)
{
    struct config config = {.epsilon = DEFAULT_EPSILON};
    config.vocabulary = length_of(weights, tensor_name(-1, "wte", "weight"), 0);
    config.width = length_of(weights, tensor_name(-1, "wte", "weight"), 1);
    config.positions = length_of(weights, tensor_name(-1, "wpe", "weight"), 0);
    while (has_tensor(weights, tensor_name(config.layers, "ln_1", "weight")))
        config.layers++;
    if (config.width % DEFAULT_HEAD_WIDTH == 0)
        config.heads = config.width / DEFAULT_HEAD_WIDTH;

    char path[PATH_MAX];
    find_config_file(weights->path, path);
    if (access(path, F_OK) == 0)
        apply_config_file(&config, path);
    if (config.heads == 0 || config.width % config.heads != 0)
        fail("%s must give an n_head that divides the model's width, %zu", path, config.width);
    return config;
}
