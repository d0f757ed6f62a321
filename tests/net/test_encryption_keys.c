/* A TLS session changes its key before AES-GCM's limit, and its peer follows. */
#include <string.h>

#include "support/job.h"
#include "transport/tls_session.h"
#include "util/compiler.h"

enum { RECORDS_PER_KEY = 1 << 23 };

/* One end of a connection in memory. The bytes start..end have come, and are unread. */
struct end {
    struct am__tls_wire wire;
    struct end *other;
    void *session;
    char bytes[4096];
    size_t start, end;
};

static size_t pull(struct am__tls_wire *wire, void *to, size_t room)
{
    struct end *end = (struct end *)wire;
    size_t bytes = am__min(room, end->end - end->start);
    memcpy(to, end->bytes + end->start, bytes);
    end->start += bytes;
    return bytes;
}

static bool push(struct am__tls_wire *wire, const void *data, size_t bytes)
{
    struct end *other = ((struct end *)wire)->other;
    CHECK(other->end + bytes <= sizeof other->bytes);
    memcpy(other->bytes + other->end, data, bytes);
    other->end += bytes;
    return true;
}

/* Gives the bytes of ciphertext. They come one at a time, so the reader stalls at every point. */
static size_t pass_text(const struct am__tls_module *module, struct end *from)
{
    static const char text[] = "an activation on its way";
    char received[sizeof text];
    struct end *to = from->other;
    to->start = to->end = 0;
    CHECK(module->write(from->session, text, sizeof text));
    size_t bytes = to->end;
    for (to->end = 0; to->end < bytes; to->end++)
        CHECK_EQUAL(module->read(to->session, received, sizeof received), 0);
    CHECK_EQUAL(module->read(to->session, received, sizeof received), sizeof text);
    CHECK_TEXT(received, text);
    return bytes;
}

static void a_key_is_replaced_after_its_last_record(void **state)
{
    (void)state;
    if (SLOW_BUILD)
        skip_because("it makes millions of writes");
    struct am__tls_context context;
    CHECK_OK(am__tls_load(&context, (unsigned char[AM__TLS_KEY_BYTES]){1}));
    const struct am__tls_module *module = context.module;
    struct end caller = {.wire = {pull, push}}, listener = {.wire = {pull, push}, .other = &caller};
    caller.other = &listener;
    caller.session = module->open(context.state, true, &caller.wire);
    listener.session = module->open(context.state, false, &listener.wire);
    for (int is_done = 0; is_done < 2; is_done++) {
        CHECK_EQUAL(module->handshake(caller.session), is_done);
        CHECK_EQUAL(module->handshake(listener.session), is_done);
    }

    /* An empty write counts as a record, but sends nothing. */
    for (int record = 1; record < RECORDS_PER_KEY; record++)
        CHECK(module->write(caller.session, "", 0));
    size_t usual = pass_text(module, &caller);
    CHECK(pass_text(module, &caller) > usual); /* by the KeyUpdate message */
    CHECK_EQUAL(pass_text(module, &caller), usual);
    CHECK_EQUAL(pass_text(module, &listener), usual);

    module->close(caller.session);
    module->close(listener.session);
    am__tls_unload(&context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_key_is_replaced_after_its_last_record)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
