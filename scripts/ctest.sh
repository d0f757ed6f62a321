# shellcheck shell=bash
# Sourced by the scripts that run tests.

# run_ctest FOLDER OPTION...: in a process group of its own, whose parent lives. Some tests stop
# ranks, and the kernel sends SIGHUP to all of an orphaned group that has a stopped process.
run_ctest() (
    set -m
    ctest --test-dir "$1" --output-on-failure --no-tests=error --parallel 2 "${@:2}" || exit
)
