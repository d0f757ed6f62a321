/* Amounts in the unit that suits them. */
#pragma once

struct words {
    char text[24];
};

struct words bytes_text(double bytes);  /* "1.5 GiB" */
struct words time_text(double seconds); /* "12.3 ms" */
