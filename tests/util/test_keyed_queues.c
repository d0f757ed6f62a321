/* Keyed queues against a plain array, under seeded appends and removals. */
#include "support/check.h"
#include "support/rng.h"
#include "util/keyed_queues.h"

enum { ITEMS = 400, TURNS = 20000 };

static void the_first_of_a_key_is_its_oldest(void **state)
{
    static struct item {
        struct am__keyed entry;
        int since; /* 0 while it is in no queue */
    } items[ITEMS];
    struct am__keyed_queues queues = {0};
    struct rng rng = {1};
    (void)state;
    for (int turn = 1; turn <= TURNS; turn++) {
        struct item *item = &items[random_below(&rng, ITEMS)], *oldest = NULL;
        uint64_t key =
            item->since ? item->entry.key : (uint64_t)random_below(&rng, 1 + turn / 100) << 32;
        if (item->since)
            am__keyed_remove(&queues, &item->entry);
        else
            am__keyed_append(&queues, &item->entry, key);
        item->since = item->since ? 0 : turn;
        for (item = items; item < items + ITEMS; item++)
            if (item->since && item->entry.key == key && (!oldest || item->since < oldest->since))
                oldest = item;
        CHECK(am__keyed_first(&queues, key) == (oldest ? &oldest->entry : NULL));
    }
    CHECK(queues.doublings > 1);
    am__keyed_release(&queues);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_first_of_a_key_is_its_oldest)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
