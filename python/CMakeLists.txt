# What the wheel holds beside the Python files. The install prefix is the package's folder.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB core_sources CONFIGURE_DEPENDS core/*.c)
Python_add_library(allmesh_python MODULE ${core_sources})
target_compile_definitions(allmesh_python PRIVATE Py_LIMITED_API=0x030B0000)
target_link_libraries(allmesh_python PRIVATE allmesh::allmesh)
set_target_properties(allmesh_python PROPERTIES OUTPUT_NAME _core SUFFIX .abi3.so
                      C_VISIBILITY_PRESET hidden INSTALL_RPATH $ORIGIN/lib)
if(NOT SKBUILD)
  return()
endif()

# A wheel holds no links, so each library goes in under the one name that the loader asks for.
set_property(TARGET allmesh PROPERTY VERSION)
set_target_properties(allmesh PROPERTIES INSTALL_RPATH $ORIGIN)
set_target_properties(allmesh_program PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS allmesh_python LIBRARY DESTINATION .)
install(TARGETS allmesh allmesh_program LIBRARY DESTINATION lib NAMELINK_SKIP RUNTIME DESTINATION bin)
if(ALLMESH_TLS)
  set_target_properties(allmesh_tls PROPERTIES INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH OFF)
  install(TARGETS allmesh_tls LIBRARY DESTINATION lib)
  # The RPATH serves libssl's need of libcrypto too.
  target_link_options(allmesh_tls PRIVATE -Wl,--disable-new-dtags)
  install(CODE "set(modules \"$<TARGET_FILE:allmesh_tls>\")")
endif()
if(ALLMESH_CUDA)
  install(TARGETS allmesh_cuda allmesh_bench_cuda LIBRARY DESTINATION lib RUNTIME DESTINATION bin)
endif()
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include DESTINATION .)

if(ALLMESH_LICENCES) # of the libraries that auditwheel is going to bundle
  install(DIRECTORY ${ALLMESH_LICENCES}/ DESTINATION licences)
else()
  # Unlike a RUNPATH, an RPATH serves what those libraries need in their turn.
  target_link_options(allmesh_program PRIVATE -Wl,--disable-new-dtags)
  install(CODE "set(binaries \"$<TARGET_FILE:allmesh_program>;$<TARGET_FILE:allmesh>\")")
  install(SCRIPT bundle.cmake)
endif()

# pip's build isolation hides PyTorch; then the adapter is built when it is first used.
execute_process(COMMAND ${Python_EXECUTABLE} -c "import torch" RESULT_VARIABLE no_torch ERROR_QUIET)
if(NOT no_torch)
  add_custom_target(allmesh_torch ALL
    COMMAND ${CMAKE_COMMAND} -E rm -rf built
    COMMAND ${CMAKE_COMMAND} -E env CXXFLAGS=$<$<BOOL:${ALLMESH_WERROR}>:-Werror>
            ${Python_EXECUTABLE} -P ${CMAKE_CURRENT_SOURCE_DIR}/allmesh/torch/_build.py
            ${PROJECT_SOURCE_DIR}/include built)
  install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/built DESTINATION torch)
endif()
