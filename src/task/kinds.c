#include "task/kinds.h"

const char *am_kind_name(am_kind kind)
{
    return am__traits_of(kind)->name;
}
