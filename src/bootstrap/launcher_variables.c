/* Finds a process's rank and its job's size: in the options, or in the environment variables of the
 * launcher that started it (allmesh run, torchrun, mpirun or srun).
 *
 * Launchers run inside one another, and variables are inherited, so several sets of them may be
 * present. The set that was made last counts. The environments of the ancestors tell which that is;
 * where they do not, the order of the table does, unless that would give a job of one. */
#include "bootstrap/launcher.h"
#include "os/process.h"
#include "util/parse.h"

enum { OWN, TORCHRUN, OPEN_MPI, MPICH, SRUN, MPICH_PORT, PMIX, LAUNCHERS };
enum { MOST_ANCESTORS = 64 };

/* `mark` tells a launcher's own set from an inherited one with the same numbers. */
static const struct launcher {
    const char *rank, *size, *mark, *local_rank, *local_size;
} launchers[LAUNCHERS] = {
    [OWN] = {"ALLMESH_RANK", "ALLMESH_SIZE", AM__RUN_MARKER, NULL, NULL},
    [TORCHRUN] = {"RANK", "WORLD_SIZE", "TORCHELASTIC_RUN_ID", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    [OPEN_MPI] = {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE",
                  "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    [MPICH] = {"PMI_RANK", "PMI_SIZE", "PMI_FD", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    /* A batch script has a rank, but no step. */
    [SRUN] = {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_ID", "SLURM_LOCALID", NULL},
    /* These tell the size only to a client of their protocol. */
    [MPICH_PORT] = {"PMI_ID", NULL, "PMI_PORT", NULL, "MPI_LOCALNRANKS"},
    [PMIX] = {"PMIX_RANK", NULL, "PMIX_NAMESPACE", NULL, NULL},
};

static bool is_complete(int which)
{
    const struct launcher *names = &launchers[which];
    return names->size && am__setting(names->rank) && am__setting(names->size);
}

/* The variable that shows the job to have several ranks, or NULL. */
static const char *sign_of_peers(int which)
{
    const struct launcher *names = &launchers[which];
    if (am__number_in(names->size) > 1)
        return names->size;
    if (is_complete(which) || !am__setting(names->rank))
        return NULL;
    if (am__number_in(names->rank) > 0)
        return names->rank;
    return am__number_in(names->local_size) > 1 ? names->local_size : NULL;
}

/* Keeps, of a bit set of launchers, those whose variables were set last. */
static unsigned newest_of(unsigned candidates)
{
    int pid = am__pid();
    for (int depth = 0; pid && depth < MOST_ANCESTORS; depth++, pid = am__parent_of(pid)) {
        unsigned changed = 0;
        for (int i = 0; i < LAUNCHERS; i++) {
            const char *names[] = {launchers[i].rank, launchers[i].size, launchers[i].mark};
            for (size_t k = 0; k < AM__COUNT(names) && candidates & 1u << i; k++)
                changed |= (unsigned)(names[k] && !am__started_with_same(pid, names[k])) << i;
        }
        if (changed)
            return changed;
    }
    return candidates;
}

/* Those that may overrule the first complete set. A launcher of one rank is only a wrapper; and
 * programs set RANK and WORLD_SIZE for PyTorch alone, so these need torchrun's mark. */
static unsigned rivals_of(int first)
{
    bool is_alone = am__number_in(launchers[first].size) == 1;
    unsigned rivals = 0;
    for (int i = first + 1; i < LAUNCHERS; i++) {
        bool counts = launchers[i].size ? is_complete(i) : true;
        if (i == TORCHRUN && !is_alone)
            counts &= am__setting(launchers[i].mark) != NULL;
        rivals |= (unsigned)(counts && sign_of_peers(i)) << i;
    }
    return rivals;
}

static am_status refuse_incomplete(int which)
{
    const struct launcher *names = &launchers[which];
    const char *sign = sign_of_peers(which);
    struct am__text lack = {0};
    if (names->size)
        am__append(&lack, "%s is not set", am__setting(names->rank) ? names->size : names->rank);
    else
        am__append(&lack, "the launcher that set %s gives no size%s", names->rank,
                   which == MPICH_PORT ? " (run mpiexec without -pmi-port)" : "");
    return am__fail(AM_ERR_ARGUMENT,
                    "%s=%d means a job of several ranks, but %s; set ALLMESH_RANK and "
                    "ALLMESH_SIZE for each process, to 0 and 1 if it is to run alone",
                    sign, am__number_in(sign), lack.chars);
}

static am_status refuse_disagreement(int first, int rival)
{
    const char *sign = sign_of_peers(rival);
    return am__fail(AM_ERR_ARGUMENT,
                    "launchers' variables disagree: %s=1, but %s=%d; unset %s and %s if they are "
                    "inherited, or else %s",
                    launchers[first].size, sign, am__number_in(sign), launchers[first].rank,
                    launchers[first].size, launchers[rival].rank);
}

/* Gives LAUNCHERS if there is none. */
static am_status choose_launcher(int *chosen)
{
    int first = 0;
    while (first < LAUNCHERS && !is_complete(first))
        first++;
    *chosen = first;
    for (int i = 0; first == LAUNCHERS && i < LAUNCHERS; i++)
        if (sign_of_peers(i))
            return refuse_incomplete(i);
    unsigned rivals = first < LAUNCHERS ? rivals_of(first) : 0;
    unsigned newest = rivals ? newest_of(rivals | 1u << first) : 0;
    if (!(newest & rivals))
        return AM_OK;
    int rival = __builtin_ctz(newest & rivals);
    if (!(newest & 1u << first)) {
        *chosen = rival;
        return is_complete(rival) ? AM_OK : refuse_incomplete(rival);
    }
    /* srun, or mpirun on another host, hands over the user's variables together with its own. */
    struct am__run_marker run;
    bool by_hand = first == OWN && !(am__read_run_marker(&run) && run.size == 1);
    return by_hand || am__number_in(launchers[first].size) != 1 ? AM_OK
                                                                : refuse_disagreement(first, rival);
}

/* Returns whether this launcher started a job of that size, and tells how it lies on hosts. */
static bool read_spread(int which, struct am__bootstrap_config *config)
{
    const struct launcher *names = &launchers[which];
    int count = am__number_in(which == SRUN ? "SLURM_STEP_NUM_NODES" : names->local_size);
    if (!count || am__number_in(names->size) != config->size)
        return false;
    config->spread = count == (which == SRUN ? 1 : config->size) ? AM__ONE_HOST : AM__MANY_HOSTS;
    if (am__setting(names->local_rank) && am__number_in(names->rank) == config->rank)
        config->local_rank = am__number_in(names->local_rank);
    return true;
}

static am_status check_rank_and_size(struct am__bootstrap_config *config, int chosen,
                                     const char *rank, const char *size)
{
    AM__CHECK_ARG(config->size >= 1 && config->size <= AM_MAX_RANKS,
                  "%s is %d, but must be 1 to %d", size, config->size, AM_MAX_RANKS);
    AM__CHECK_ARG(config->rank >= 0 && config->rank < config->size, "%s is %d, but must be 0 to %d",
                  rank, config->rank, config->size - 1);
    for (int i = 0; i < LAUNCHERS && !read_spread((chosen + i) % LAUNCHERS, config);)
        i++;
    config->under_srun = is_complete(SRUN) && !am__setting(launchers[MPICH].local_size) &&
                         am__number_in(launchers[SRUN].size) == config->size &&
                         am__number_in(launchers[SRUN].rank) == config->rank;
    return AM_OK;
}

am_status am__read_launcher_variables(const am_options *options,
                                      struct am__bootstrap_config *config)
{
    config->rank = options->size ? options->rank : 0;
    config->size = options->size ? options->size : 1;
    config->local_rank = -1;
    if (options->size)
        return check_rank_and_size(config, OWN, "the rank", "the size");
    AM__CHECK_ARG(!am__setting("ALLMESH_RANK") == !am__setting("ALLMESH_SIZE"),
                  "set both ALLMESH_RANK and ALLMESH_SIZE, or neither");
    int chosen;
    AM__TRY(choose_launcher(&chosen));
    if (chosen == LAUNCHERS)
        return options->all_gather
                   ? am__fail(AM_ERR_ARGUMENT, "with all_gather, set rank and size too")
                   : AM_OK;
    const struct launcher *names = &launchers[chosen];
    if (!am__parse_int(am__setting(names->rank), &config->rank))
        return am__bad_setting(names->rank, am__setting(names->rank), "a whole number");
    if (!am__parse_int(am__setting(names->size), &config->size))
        return am__bad_setting(names->size, am__setting(names->size), "a whole number");
    config->nested = chosen != OWN && is_complete(OWN);
    return check_rank_and_size(config, chosen, names->rank, names->size);
}
