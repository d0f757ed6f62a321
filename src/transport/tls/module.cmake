# liballmesh_tls.so, which the library loads at run time from its own folder.
pkg_check_modules(OPENSSL IMPORTED_TARGET openssl>=3)
if(NOT OPENSSL_FOUND)
  message(FATAL_ERROR "ALLMESH_TLS needs OpenSSL 3 (Debian: libssl-dev). "
                      "To build without it, pass -DALLMESH_TLS=OFF.")
endif()

add_library(allmesh_tls MODULE ${CMAKE_CURRENT_LIST_DIR}/module.c)
target_link_libraries(allmesh_tls PRIVATE PkgConfig::OPENSSL Threads::Threads)
set_target_properties(allmesh_tls PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                      INSTALL_RPATH_USE_LINK_PATH ON)
# Whatever links the library can then encrypt.
add_dependencies(allmesh allmesh_tls)
add_dependencies(allmesh_static allmesh_tls)
