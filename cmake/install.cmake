# Installs the headers, both libraries, the program, and files for pkg-config and find_package.
# The result may be moved to another prefix.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/allmesh)
set(generated ${PROJECT_BINARY_DIR}/package)

install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ TYPE INCLUDE FILES_MATCHING PATTERN *.h)
install(TARGETS allmesh allmesh_static EXPORT allmesh)
if(ALLMESH_TLS)
  install(TARGETS allmesh_tls LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
if(ALLMESH_UCX)
  install(TARGETS allmesh_ucx LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
if(ALLMESH_CUDA)
  install(TARGETS allmesh_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
if(ALLMESH_PROGRAM AND ALLMESH_CUDA)
  install(TARGETS allmesh_bench_cuda)
endif()
if(ALLMESH_PROGRAM)
  install(TARGETS allmesh_program)
endif()

install(EXPORT allmesh NAMESPACE allmesh:: FILE allmesh-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(${generated}/allmesh-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/allmesh-config.cmake
              ${generated}/allmesh-config-version.cmake DESTINATION ${package_folder})

# allmesh.pc finds the other folders from its own, as `cmake --install --prefix` chooses late.
foreach(folder PREFIX FULL_LIBDIR FULL_INCLUDEDIR)
  cmake_path(RELATIVE_PATH CMAKE_INSTALL_${folder}
             BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig OUTPUT_VARIABLE pc_${folder})
endforeach()
set(pc_private_libraries "-pthread -ldl")
if(ALLMESH_CHECKPOINTS OR ALLMESH_TRACE_FILES)
  # Not Requires.private, which would make users of the shared library need Jansson's headers.
  list(JOIN JANSSON_STATIC_LDFLAGS " " jansson_flags)
  string(APPEND pc_private_libraries " ${jansson_flags}")
endif()
if(ALLMESH_NETWORK)
  list(JOIN SODIUM_STATIC_LDFLAGS " " sodium_flags)
  string(APPEND pc_private_libraries " ${sodium_flags}")
endif()
if(ALLMESH_TRANSFER)
  list(JOIN XXHASH_STATIC_LDFLAGS " " xxhash_flags)
  string(APPEND pc_private_libraries " ${xxhash_flags}")
endif()
configure_file(${CMAKE_CURRENT_LIST_DIR}/allmesh.pc.in ${generated}/allmesh.pc @ONLY)
install(FILES ${generated}/allmesh.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
