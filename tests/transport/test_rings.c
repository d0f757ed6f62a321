/* Rings of slots in shared memory, driven from one thread. */
#include "comm/comm.h"
#include "support/check.h"

enum { BYTES = 1024 }; /* enough for a release to swap buffers */

static void a_release_leaves_a_reserved_slot_its_buffer(void **state)
{
    (void)state;
    am_comm *comms[2];
    char from_0[BYTES], from_1[BYTES];
    CHECK_OK(am_comm_init_threads(2, NULL, comms));
    struct am__link *zero = &comms[0]->link, *one = &comms[1]->link;
    for (int turn = 0; turn < 20; turn++) {
        memset(from_0, 2 * turn, BYTES);
        memset(from_1, 2 * turn + 1, BYTES);
        CHECK(am__send(one, AM__COLL_DATA, 0, from_1, BYTES));
        memcpy(am__reserve(zero, AM__COLL_DATA, 1), from_0, BYTES);
        CHECK(memcmp(am__peek(zero, AM__COLL_DATA, 1), from_1, BYTES) == 0);
        am__release(zero, AM__COLL_DATA, 1);
        am__publish(zero, AM__COLL_DATA, 1, BYTES);
        CHECK(memcmp(am__peek(one, AM__COLL_DATA, 0), from_0, BYTES) == 0);
        am__release(one, AM__COLL_DATA, 0);
    }
    am_comm_destroy(comms[0]);
    am_comm_destroy(comms[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_release_leaves_a_reserved_slot_its_buffer)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
