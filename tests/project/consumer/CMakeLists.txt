# A user's project, which takes allmesh from the source folder VENDORED, or else as installed.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES C)

if(VENDORED)
  add_subdirectory(${VENDORED} allmesh)
  get_directory_property(leaked COMPILE_OPTIONS)
  if(leaked OR CMAKE_BUILD_TYPE OR CMAKE_C_STANDARD)
    message(FATAL_ERROR "allmesh changed the settings of the enclosing project")
  endif()
else()
  find_package(allmesh ${VERSION} REQUIRED)
  add_compile_definitions(USE_CHECKPOINTS)
endif()

add_executable(with_shared main.c)
target_link_libraries(with_shared PRIVATE allmesh::allmesh)
add_executable(with_static main.c)
target_link_libraries(with_static PRIVATE allmesh::static)

# A library of the project's own, which it exports with its dependency on allmesh.
add_library(own STATIC own.c)
target_link_libraries(own PRIVATE allmesh::static)
install(TARGETS own EXPORT consumer)
install(EXPORT consumer NAMESPACE consumer:: DESTINATION lib/cmake/consumer)
install(FILES consumer-config.cmake DESTINATION lib/cmake/consumer)
