if(NOT ALLMESH_CHECKPOINTS)
  message(FATAL_ERROR "ALLMESH_EXAMPLES needs ALLMESH_CHECKPOINTS")
endif()
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash>=0.8)
add_library(example STATIC common/example.c)
target_include_directories(example PUBLIC common)
target_link_libraries(example PUBLIC allmesh::allmesh PkgConfig::XXHASH m)

add_executable(cg cg.c)
target_link_libraries(cg PRIVATE allmesh::allmesh)

add_subdirectory(gpt2)
add_subdirectory(pauli)
