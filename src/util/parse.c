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

struct unit {
    const char *name;
    double value;
};

static bool parse_with_unit(const char *text, const struct unit *units, size_t count, double *value)
{
    /* The program's locale may want a decimal comma. glibc's "C" locale is static: no failure. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    char *end;
    double number = strtod_l(text, &end, plain);
    freelocale(plain);
    for (size_t i = 0; end != text && i < count; i++) {
        if (am__is_word(end, units[i].name)) {
            *value = number * units[i].value;
            return true;
        }
    }
    return false;
}

bool am__parse_seconds(const char *text, double *seconds)
{
    static const struct unit units[] = {{"", 1},      {"s", 1},  {"sec", 1},  {"seconds", 1},
                                        {"ms", 1e-3}, {"m", 60}, {"min", 60}, {"h", 3600}};
    if (!am__is_word(text, "forever"))
        return parse_with_unit(text, units, AM__COUNT(units), seconds);
    *seconds = INFINITY;
    return true;
}

bool am__parse_size(const char *text, uint64_t *bytes)
{
    static const struct unit units[] = {{"", 1},       {"b", 1},       {"bytes", 1},
                                        {"k", 0x1p10}, {"kb", 0x1p10}, {"kib", 0x1p10},
                                        {"m", 0x1p20}, {"mb", 0x1p20}, {"mib", 0x1p20},
                                        {"g", 0x1p30}, {"gb", 0x1p30}, {"gib", 0x1p30}};
    double number;
    if (!parse_with_unit(text, units, AM__COUNT(units), &number) ||
        !(number >= 0 && number <= 0x1p40))
        return false;
    *bytes = (uint64_t)number;
    return true;
}
