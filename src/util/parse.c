#include "util/parse.h"

#include <ctype.h>
#include <limits.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "util/compiler.h"

const char *am__trim(const char *text, size_t *length)
{
    while (isspace((unsigned char)*text))
        text++;
    *length = strlen(text);
    while (*length && isspace((unsigned char)text[*length - 1]))
        --*length;
    return text;
}

bool am__is_word(const char *text, const char *word)
{
    size_t length;
    text = am__trim(text, &length);
    return length == strlen(word) && strncasecmp(text, word, length) == 0;
}

bool am__parse_int(const char *text, int *value)
{
    char *end;
    long parsed = strtol(text, &end, 10);
    if (end == text || !am__is_word(end, "") || parsed < INT_MIN || parsed > INT_MAX)
        return false;
    *value = (int)parsed;
    return true;
}

bool am__parse_seconds(const char *text, double *seconds)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"", 1},      {"s", 1},  {"sec", 1},  {"seconds", 1},
                 {"ms", 1e-3}, {"m", 60}, {"min", 60}, {"h", 3600}};

    if (am__is_word(text, "forever")) {
        *seconds = INFINITY;
        return true;
    }
    /* The program's locale may want a decimal comma. glibc's "C" locale is static: no failure. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    char *end;
    double number = strtod_l(text, &end, plain);
    freelocale(plain);
    for (size_t i = 0; end != text && i < AM__COUNT(units); i++) {
        if (am__is_word(end, units[i].name)) {
            *seconds = number * units[i].seconds;
            return true;
        }
    }
    return false;
}
