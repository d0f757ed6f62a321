if(NOT ALLMESH_TRANSFER)
  message(FATAL_ERROR "ALLMESH_PROGRAM needs ALLMESH_TRANSFER")
endif()
pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET hwloc>=2.0)

# The measuring loop is a library of its own, so that bench/ can link it to MPI.
file(GLOB measure_sources CONFIGURE_DEPENDS measure/*.c)
add_library(allmesh_measure STATIC ${measure_sources} console.c)
target_include_directories(allmesh_measure PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(allmesh_measure PUBLIC allmesh::static PkgConfig::JANSSON m)

file(GLOB part_sources CONFIGURE_DEPENDS launch/*.c report/*.c sweep/*.c sync/*.c)
add_library(allmesh_parts STATIC units.c ${part_sources})
target_link_libraries(allmesh_parts PUBLIC allmesh_measure PkgConfig::HWLOC PkgConfig::XXHASH)
# The launcher uses private code of the library, through bootstrap/launcher.h.
target_include_directories(allmesh_parts PRIVATE ${PROJECT_SOURCE_DIR}/src)
add_executable(allmesh_program main.c run.c info.c bench.c bench_backend.c report.c sync.c)
set(page ${CMAKE_CURRENT_SOURCE_DIR}/report/page.html)
set_source_files_properties(report/page.c PROPERTIES COMPILE_DEFINITIONS PAGE_HTML="${page}"
                            OBJECT_DEPENDS ${page})
set_target_properties(allmesh_program PROPERTIES OUTPUT_NAME allmesh)
target_link_libraries(allmesh_program PRIVATE allmesh_parts ${CMAKE_DL_LIBS})
if(ALLMESH_TLS OR ALLMESH_UCX OR ALLMESH_CUDA)
  # The program holds the static library, so the loader must be told where the modules are.
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
             OUTPUT_VARIABLE libraries)
  set_target_properties(allmesh_program PROPERTIES BUILD_RPATH $ORIGIN/../lib
                        INSTALL_RPATH $ORIGIN/${libraries})
endif()
if(ALLMESH_UCX)
  add_dependencies(allmesh_program allmesh_ucx)
endif()
if(TARGET allmesh_cuda_host)
  add_library(allmesh_bench_cuda_objects OBJECT bench_cuda.c)
  target_link_libraries(allmesh_bench_cuda_objects PUBLIC allmesh_measure)
  find_package(CUDAToolkit REQUIRED)
  target_include_directories(allmesh_bench_cuda_objects SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS}
                             ${NCCL_INCLUDE_DIR})
endif()
if(ALLMESH_CUDA)
  # A program of its own, which `allmesh bench --device cuda` starts, as it holds CUDA's runtime.
  add_executable(allmesh_bench_cuda)
  target_link_libraries(allmesh_bench_cuda PRIVATE allmesh_bench_cuda_objects CUDA::cudart_static)
  set_target_properties(allmesh_bench_cuda PROPERTIES OUTPUT_NAME allmesh-bench-cuda
                        BUILD_RPATH $ORIGIN/../lib INSTALL_RPATH $ORIGIN/${libraries})
  add_dependencies(allmesh_bench_cuda allmesh_cuda)
endif()

if(ALLMESH_TESTS)
  add_executable(faulty_bench ${PROJECT_SOURCE_DIR}/tests/cli/faulty_bench.c)
  target_link_libraries(faulty_bench PRIVATE allmesh_measure)
  add_executable(traced_job ${PROJECT_SOURCE_DIR}/tests/cli/traced_job.c)
  target_link_libraries(traced_job PRIVATE allmesh_measure)
  add_executable(hostile_source ${PROJECT_SOURCE_DIR}/tests/cli/hostile_source.c)
  target_link_libraries(hostile_source PRIVATE allmesh_parts)
  add_executable(racing_syncs ${PROJECT_SOURCE_DIR}/tests/cli/racing_syncs.c)
  target_link_libraries(racing_syncs PRIVATE allmesh_parts)
  target_link_options(racing_syncs PRIVATE LINKER:--wrap=flock,--wrap=unlinkat)
endif()
