/* Dividing the CPUs of made-up machines among ranks. */
#include "os/cpu.h"
#include "support/check.h"

enum { CPUS = 16 };

/* Each level has domains of so many CPUs. With `interleaved`, the second threads of all cores are
 * numbered after the first ones, as on x86-64. `expected` has each CPU's rank. */
static void check_shares(const int widths[AM__CPU_LEVELS], bool interleaved, int ranks,
                         const char *expected)
{
    struct am__cpu_location cpus[CPUS];
    for (int i = 0; i < CPUS; i++) {
        for (int level = 0; level < AM__CPU_LEVELS; level++) {
            int first = i - i % widths[level];
            cpus[CPUS - 1 - i].domains[level] =
                interleaved ? first / 2 + first % 2 * CPUS / 2 : first;
        }
    }
    cpu_set_t shares[CPUS];
    am__divide_locations(cpus, CPUS, ranks, shares);
    char owners[CPUS + 1] = "";
    int total = 0;
    for (int rank = 0; rank < ranks; rank++) {
        total += CPU_COUNT(&shares[rank]);
        for (int cpu = 0; cpu < CPUS; cpu++)
            if (CPU_ISSET(cpu, &shares[rank]))
                owners[cpu] = "0123456789abcdef"[rank];
    }
    assert_int_equal(total, CPUS);
    assert_string_equal(owners, expected);
}

static void shares_follow_packages_and_cores(void **state)
{
    (void)state;
    static const int widths[] = {8, 8, 8, 2, 2, 1};
    check_shares(widths, false, 1, "0000000000000000");
    check_shares(widths, false, 2, "0000000011111111");
    check_shares(widths, false, 3, "0000111122222222");
    check_shares(widths, false, 6, "0011222233445555");
    check_shares(widths, false, 16, "0123456789abcdef");
    check_shares(widths, true, 3, "0011222200112222");
}

static void shares_follow_numa_nodes_and_caches(void **state)
{
    (void)state;
    check_shares((int[]){16, 8, 16, 1, 1, 1}, false, 3, "0000111122222222");
    check_shares((int[]){16, 16, 4, 1, 1, 1}, false, 3, "0000111122222222");
    check_shares((int[]){16, 16, 16, 1, 1, 1}, false, 3, "0000011111222222");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(shares_follow_packages_and_cores),
                                       cmocka_unit_test(shares_follow_numa_nodes_and_caches)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
