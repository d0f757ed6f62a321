#include "bootstrap/settings.h"

#include <math.h>
#include <stdlib.h>

#include "device/backend.h"
#include "os/cpu.h"
#include "util/parse.h"
#include "util/sized.h"

#define DEFAULT_TIMEOUT 600.0
#define DEFAULT_EAGER_BUDGET ((size_t)64 << 20)

const char *am__setting(const char *name)
{
    const char *value = name ? getenv(name) : NULL;
    return value && !am__is_word(value, "") ? value : NULL;
}

int am__number_in(const char *name)
{
    int number;
    return am__setting(name) && am__parse_int(am__setting(name), &number) ? number : 0;
}

am_status am__bad_setting(const char *name, const char *text, const char *wanted)
{
    return am__fail(AM_ERR_ARGUMENT, "%s%s is \"%.64s\", but must be %s",
                    text == am__setting(name) ? "" : "the option for ", name, text, wanted);
}

static am_status read_times(const am_options *options, struct am__settings *settings,
                            struct am__bootstrap_config *config)
{
    AM__CHECK_ARG(!isnan(options->timeout) && !isnan(options->join_timeout) &&
                      !isnan(options->spin),
                  "a time in the options is not a number");
    double timeout = options->timeout;
    const char *text = am__setting("ALLMESH_TIMEOUT");
    if (timeout == 0 && text &&
        !(am__parse_seconds(text, &timeout) && (timeout >= 0 || timeout == AM_FOREVER)))
        return am__bad_setting("ALLMESH_TIMEOUT", text, "a number of seconds, or \"forever\"");
    settings->timeout = am__duration(timeout != 0 ? timeout : DEFAULT_TIMEOUT);
    config->timeout =
        options->join_timeout != 0 ? am__duration(options->join_timeout) : settings->timeout;
    settings->spin = options->spin == 0 ? -1 : options->spin < 0 ? 0 : am__duration(options->spin);
    return AM_OK;
}

static am_status read_algorithm(uint32_t *algorithm)
{
    const char *text = am__setting("ALLMESH_ALGORITHM");
    for (*algorithm = 0; *algorithm < AM__ALGORITHM_NAMES; ++*algorithm)
        if (!text || am__is_word(text, am__algorithm_names[*algorithm]))
            return AM_OK;
    return am__bad_setting("ALLMESH_ALGORITHM", text,
                           "auto, one-shot, two-shot, direct, doubling, halving, relay, ring, "
                           "tree, hierarchical or binomial");
}

static am_status read_domain_ranks(uint64_t *ranks)
{
    const char *text = am__setting("ALLMESH_DOMAIN_RANKS");
    int number = 0;
    if (text && !am__is_word(text, "auto") && !(am__parse_int(text, &number) && number >= 1))
        return am__bad_setting("ALLMESH_DOMAIN_RANKS", text, "auto, or a number of ranks");
    *ranks = (uint64_t)number;
    return AM_OK;
}

static am_status read_eager_budget(uint64_t *bytes)
{
    const char *text = am__setting("ALLMESH_EAGER_BUDGET");
    *bytes = DEFAULT_EAGER_BUDGET;
    if (text && !am__parse_size(text, bytes))
        return am__bad_setting("ALLMESH_EAGER_BUDGET", text, "a size such as 64MiB, up to 1 TiB");
    return AM_OK;
}

static am_status read_parallel(const am_options *options, struct am__parallel *parallel)
{
    int threads = options->parallel_threads;
    AM__CHECK_ARG(options->parallel_for || !threads,
                  "parallel_threads is %d, but parallel_for is NULL", threads);
    AM__CHECK_ARG(!options->parallel_for || threads >= 1,
                  "parallel_threads is %d, but with parallel_for must be 1 or more", threads);
    if (threads > 1)
        *parallel =
            (struct am__parallel){options->parallel_for, options->parallel_context, threads, 0};
    return AM_OK;
}

static am_status read_secret(const am_options *options, struct am__bootstrap_config *config)
{
    const char *secret = options->secret ? options->secret : am__setting("ALLMESH_SECRET");
    size_t length;
    secret = am__trim(secret ? secret : "", &length);
    AM__CHECK_ARG(length < sizeof config->secret, "the secret is longer than %zu bytes",
                  sizeof config->secret - 1);
    memcpy(config->secret, secret, length);
    return AM_OK;
}

static am_status read_encryption(const am_options *options, bool *encrypts)
{
    static const char *const words[] = {"0", "1", "no", "yes", "off", "on", "false", "true"};
    const char *text = options->encrypt ? "1" : am__setting("ALLMESH_ENCRYPT");
    for (size_t i = 0; i < AM__COUNT(words); i++) {
        *encrypts = i % 2;
        if (!text || am__is_word(text, words[i]))
            return AM_OK;
    }
    return am__bad_setting("ALLMESH_ENCRYPT", text, "1 or 0");
}

/* An option's text, or else its setting's; NULL if both are blank. */
static const char *choice(const char *option, const char *name)
{
    return option && !am__is_word(option, "") ? option : am__setting(name);
}

struct name {
    const char *word;
    unsigned bits;
};

/* Of words between commas. The names end with a NULL. */
static bool parse_set(const char *text, const struct name *names, unsigned *bits)
{
    char copy[64], *rest = copy;
    bool known = snprintf(copy, sizeof copy, "%s", text ? text : "auto") < (int)sizeof copy;
    while (rest && known) {
        const char *word = strsep(&rest, ",");
        const struct name *name = names;
        while (name->word && !am__is_word(word, name->word))
            name++;
        known = name->word;
        *bits |= name->bits;
    }
    return known;
}

static am_status read_links(const char *text, struct am__bootstrap_config *config)
{
    static const struct name names[] = {{"auto", AM__LINK_MEMORY | AM__LINK_TCP},
                                        {"memory", AM__LINK_MEMORY},
                                        {"tcp", AM__LINK_TCP},
                                        {"ucx", AM__LINK_UCX},
                                        {0}};
    if (!parse_set(text, names, &config->links) ||
        (config->links & AM__LINK_TCP && config->links & AM__LINK_UCX))
        return am__bad_setting("ALLMESH_LINK", text, "auto, memory, tcp, ucx or \"memory,ucx\"");
    return AM_OK;
}

static am_status read_device_mode(const char *text, unsigned *mode)
{
    enum { NATIVE = AM__MAY_USE_NCCL | AM__MAY_USE_PEER, STAGING = 1 << 16 };
    static const struct name names[] = {{"auto", 0},
                                        {"nccl", AM__MAY_USE_NCCL | AM__MUST_NOT_STAGE},
                                        {"peer", AM__MAY_USE_PEER | AM__MUST_NOT_STAGE},
                                        {"staging", STAGING},
                                        {"inexact", AM__INEXACT},
                                        {"check-later", 0}, /* NCCL must never see a mismatch */
                                        {0}};
    if (!parse_set(text, names, mode))
        return am__bad_setting("ALLMESH_DEVICE_MODE", text,
                               "some of auto, nccl, peer, staging, inexact and check-later");
    *mode |= *mode & (NATIVE | STAGING) ? 0 : NATIVE;
    *mode &= *mode & STAGING ? ~(unsigned)(STAGING | AM__MUST_NOT_STAGE) : ~0u;
    return AM_OK;
}

static bool parse_ports(const char *text, struct am__bootstrap_config *config)
{
    char copy[64], *last = copy;
    if (snprintf(copy, sizeof copy, "%s", text) >= (int)sizeof copy)
        return false;
    const char *first = strsep(&last, "-:");
    return am__parse_int(first, &config->first_port) &&
           am__parse_int(last ? last : first, &config->last_port) && config->first_port >= 1 &&
           config->first_port <= config->last_port && config->last_port <= UINT16_MAX;
}

static am_status read_network(const am_options *options, struct am__bootstrap_config *config)
{
    const char *interface = choice(options->interface, "ALLMESH_INTERFACE");
    const char *ports = choice(options->ports, "ALLMESH_PORTS");
    const char *advertise = choice(options->advertise, "ALLMESH_ADVERTISE");
    size_t length;
    interface = am__trim(interface ? interface : "", &length);
    snprintf(config->interface, sizeof config->interface, "%.*s",
             (int)am__min(length, AM__HOST_BYTES), interface);
    if (ports && !parse_ports(ports, config))
        return am__bad_setting("ALLMESH_PORTS", ports, "a port, or a range such as 5000-5015");
    if (advertise &&
        !am__parse_host_port(advertise, false, config->advertised_host, &config->advertised_port))
        return am__bad_setting("ALLMESH_ADVERTISE", advertise, "host or host:port");
    AM__TRY(read_encryption(options, &config->encrypts));
    config->all_gather = options->all_gather;
    config->context = options->context;
    return read_links(choice(options->link, "ALLMESH_LINK"), config);
}

am_status am__read_options(const am_options *given, am_options *options)
{
    return am__read_sized(options, sizeof *options, AM__SIZE_THROUGH(am_options, context), given,
                          "am_options");
}

am_status am__read_settings(const am_options *given, bool threads, struct am__settings *settings,
                            struct am__bootstrap_config *config)
{
    am_options options;
    AM__TRY(am__read_options(given, &options));
    if (options.chunk_bytes && options.chunk_bytes < AM__SMALLEST_CHUNK)
        return am__fail(AM_ERR_ARGUMENT, "chunk_bytes is %zu, but must be %d or more",
                        options.chunk_bytes, AM__SMALLEST_CHUNK);
    *settings = (struct am__settings){.progress_thread = options.progress_thread,
                                      .always_copy = options.always_copy,
                                      .interruption = {options.interrupted, options.context}};
    *config =
        (struct am__bootstrap_config){.params = {.core_cache = (uint32_t)am__core_cache_bytes(),
                                                 .last_cache = am__last_cache_bytes(),
                                                 .chunk_limit = options.chunk_bytes},
                                      .interruption = settings->interruption};
    AM__TRY(read_times(&options, settings, config));
    AM__TRY(read_parallel(&options, &settings->parallel));
    config->params.threads = (uint64_t)settings->parallel.threads;
    AM__TRY(read_algorithm(&config->params.algorithm));
    AM__TRY(read_domain_ranks(&config->params.domain_ranks));
    AM__TRY(read_eager_budget(&config->params.eager_budget));
    AM__TRY(read_device_mode(choice(options.device_mode, "ALLMESH_DEVICE_MODE"),
                             &settings->device_mode));
    if (threads)
        return AM_OK;
    AM__TRY(read_network(&options, config));
    AM__TRY(am__read_launcher_variables(&options, config));
    AM__TRY(am__read_job_address(&options, config));
    return read_secret(&options, config);
}
