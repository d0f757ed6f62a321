# A project of its own, which compare.py and cg.py build: allmesh, and for each MPI the measuring
# loop and the solver.
cmake_minimum_required(VERSION 3.21)
project(allmesh_bench LANGUAGES C)

set(ALLMESH_PEERS "" CACHE STRING "MPI installations; each folder NAME gives bench_NAME and cg_NAME")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()

foreach(option PROGRAM NETWORK TLS TRANSFER TRACE_FILES)
  set(ALLMESH_${option} ON)
endforeach()
add_subdirectory(.. allmesh)

# The solver and its twins get the same compiler options.
add_compile_options(-Wall -Wextra -Wshadow)
add_executable(cg_allmesh ../examples/cg.c)
target_link_libraries(cg_allmesh PRIVATE allmesh::allmesh)

foreach(prefix ${ALLMESH_PEERS})
  cmake_path(GET prefix FILENAME name)
  add_executable(bench_${name} mpi.c)
  target_link_libraries(bench_${name} PRIVATE allmesh_measure)
  add_executable(cg_${name} cg_mpi.c)
  foreach(program bench_${name} cg_${name})
    target_include_directories(${program} SYSTEM PRIVATE ${prefix}/include)
    target_link_libraries(${program} PRIVATE ${prefix}/lib/libmpi.so)
  endforeach()
endforeach()
