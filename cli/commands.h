/* The subcommands. Each takes its own name as argv[0] and returns the exit status. */
#pragma once

int run_command(int argc, char **argv);
int bench_command(int argc, char **argv);
int sync_command(int argc, char **argv);
int report_command(int argc, char **argv);
int info_command(int argc, char **argv);
