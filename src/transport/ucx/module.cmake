# liballmesh_ucx.so, which the library loads at run time from its own folder.
pkg_check_modules(UCX IMPORTED_TARGET ucx>=1.13)
if(NOT UCX_FOUND)
  message(FATAL_ERROR "ALLMESH_UCX needs UCX 1.13 or later (Debian: libucx-dev). "
                      "To build without it, pass -DALLMESH_UCX=OFF.")
endif()

file(GLOB ucx_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
# It links nothing of the library's, so it has its own copy of the clock.
add_library(allmesh_ucx MODULE ${ucx_sources} os/clock.c)
target_link_libraries(allmesh_ucx PRIVATE PkgConfig::UCX Threads::Threads ${CMAKE_DL_LIBS})
# UCX keeps a pointer into the module, and patches libc, so neither may be unloaded.
target_link_options(allmesh_ucx PRIVATE -Wl,-z,nodelete)
set_target_properties(allmesh_ucx PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                      INSTALL_RPATH_USE_LINK_PATH ON)
