#include <stdio.h>

const char *own_version(void);

int main(void)
{
    puts(own_version());
    return 0;
}
