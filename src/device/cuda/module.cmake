# liballmesh_cuda.so, which the library loads at run time from its own folder. It holds CUDA's
# runtime, so it needs only the driver, and NCCL if that is there.
find_package(CUDAToolkit 12.0 REQUIRED)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS} REQUIRED)

file(GLOB cuda_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
add_library(allmesh_cuda_host OBJECT ${cuda_sources})
target_include_directories(allmesh_cuda_host SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${NCCL_INCLUDE_DIR})
if(NOT ALLMESH_CUDA)
  return()
endif()

add_library(allmesh_cuda MODULE ${CMAKE_CURRENT_LIST_DIR}/kernels.cu)
target_link_libraries(allmesh_cuda PRIVATE allmesh_cuda_host Threads::Threads ${CMAKE_DL_LIBS})
# Exact results forbid fused arithmetic here too.
target_compile_options(allmesh_cuda PRIVATE --fmad=false --threads=2 -Xcompiler=-Wall,-Wextra
                       $<$<BOOL:${ALLMESH_WERROR}>:--Werror=all-warnings>)
target_link_options(allmesh_cuda PRIVATE LINKER:-z,nodelete LINKER:--exclude-libs,ALL
                    LINKER:--as-needed LINKER:--no-undefined -static-libstdc++ -static-libgcc)
set_target_properties(allmesh_cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                      CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static CUDA_VISIBILITY_PRESET hidden)
