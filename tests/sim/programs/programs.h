/* What a simulated job can do. A program plans its faults from the seed and starts the ranks. They
 * check what they see as they go, and a last check may follow once all have ended. */
#pragma once

struct program {
    const char *name;
    int weight;     /* how often a seed picks it */
    int most_ranks; /* 0: any number */
    void (*start)(void);
    void (*check)(void);
};

extern const struct program random_program, all_reduce_program;
extern const struct program busy_links_program, busy_cores_program, short_lag_program;
extern const struct program teams_program, team_lines_program, flat_lines_program;
extern const struct program outage_program, partition_program, redial_program, shrink_program;
extern const struct program reset_program, straggler_program, flood_program, blackout_program;
extern const struct program shortage_program, departure_program, deadline_program;
extern const struct program death_cost_program, power_cost_program, late_cost_program,
    abort_cost_program, query_cost_program, teardown_cost_program, idle_cost_program;
