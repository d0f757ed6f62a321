/* Command-line options of the test programs that people run by hand. */
#pragma once

enum { EXIT_USAGE = 2 };

/* The argument that getopt has just found. A bad one ends the program, with a message. */
long long read_number(const char *option, long long least, long long most);
