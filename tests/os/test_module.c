/* Why a module cannot be loaded. The library is linked statically, so its folder is this test's. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "os/module.h"
#include "support/check.h"

/* As one whose OpenSSL is not installed. */
static void a_broken_module_is_not_called_missing(void **state)
{
    (void)state;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s-%d.so", program_invocation_name, getpid());
    FILE *file = fopen(path, "w");
    CHECK(file && fputs("not a library", file) >= 0 && fclose(file) == 0);
    const void *symbol = am__load_module(strrchr(path, '/') + 1, "anything");
    CHECK(unlink(path) == 0);
    CHECK(!symbol && !strstr(dlerror(), strerror(ENOENT)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_broken_module_is_not_called_missing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
