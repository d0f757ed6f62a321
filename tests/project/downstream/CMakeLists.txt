# A project that uses the installed library of ../consumer, and through it allmesh.
cmake_minimum_required(VERSION 3.21)
project(downstream LANGUAGES C)

find_package(consumer REQUIRED)
add_executable(downstream main.c)
target_link_libraries(downstream PRIVATE consumer::own)
