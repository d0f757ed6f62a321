set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
include_directories(${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
add_compile_options($<$<COMPILE_LANGUAGE:C>:-fno-semantic-interposition>)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} base/*.c tensor/*.c link/*.c
     join/*.c coll/*.c comm/*.c mesh/*.c net/*.c transfer/*.c trace/*.c)

# A part that is built out leaves a file whose functions fail with a message that names the option.
macro(allmesh_optional_part option files substitute)
  if(${option})
    list(FILTER sources EXCLUDE REGEX "^${substitute}$")
  else()
    list(FILTER sources EXCLUDE REGEX "^(${files})[.]c$")
    list(APPEND sources ${substitute})
    list(REMOVE_DUPLICATES sources)
  endif()
endmacro()
allmesh_optional_part(ALLMESH_TRACE_FILES "trace/file" trace/no_file.c)
allmesh_optional_part(ALLMESH_TRANSFER "transfer/.*" transfer/no_transfer.c)
allmesh_optional_part(ALLMESH_NETWORK "net/.*|join/(cards|cluster|listener|probe|star)" join/no_cluster.c)
allmesh_optional_part(ALLMESH_DLPACK "tensor/dlpack" tensor/no_dlpack.c)
allmesh_optional_part(ALLMESH_CHECKPOINTS "tensor/(checkpoint|safetensors).*" tensor/no_checkpoint.c)
add_library(allmesh_objects OBJECT ${sources})

# Sets kernel_objects: the reduction, with one source built for each instruction set.
include(reduce/kernels.cmake)

add_library(allmesh SHARED $<TARGET_OBJECTS:allmesh_objects> ${kernel_objects})
add_library(allmesh_static STATIC $<TARGET_OBJECTS:allmesh_objects> ${kernel_objects})
add_library(allmesh::allmesh ALIAS allmesh)
add_library(allmesh::static ALIAS allmesh_static)

set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/allmesh.map)
set_target_properties(allmesh PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      LINK_DEPENDS ${version_script})
target_link_options(allmesh PRIVATE -Wl,--version-script=${version_script} -Wl,-Bsymbolic-functions)
set_target_properties(allmesh_static PROPERTIES OUTPUT_NAME allmesh EXPORT_NAME static)

foreach(library allmesh allmesh_static)
  set_target_properties(${library} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                        ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PUBLIC Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
  if(ALLMESH_CHECKPOINTS OR ALLMESH_TRACE_FILES)
    target_link_libraries(${library} PRIVATE ${JANSSON_LINK_LIBRARIES})
  endif()
  if(ALLMESH_TRANSFER)
    target_link_libraries(${library} PRIVATE ${XXHASH_LINK_LIBRARIES})
  endif()
  if(ALLMESH_NETWORK)
    target_link_libraries(${library} PRIVATE ${SODIUM_LINK_LIBRARIES})
  endif()
endforeach()
target_include_directories(allmesh_objects PRIVATE ${SODIUM_INCLUDE_DIRS} ${XXHASH_INCLUDE_DIRS})
if(ALLMESH_CHECKPOINTS OR ALLMESH_TRACE_FILES)
  target_include_directories(allmesh_objects PRIVATE ${JANSSON_INCLUDE_DIRS})
endif()

if(ALLMESH_CUDA OR ALLMESH_CUDA_DOUBLES)
  include(cuda/module.cmake)
endif()
if(ALLMESH_UCX)
  include(net/ucx/module.cmake)
endif()
