# Sets kernel_objects: the dispatch, and the kernels once for each instruction set of the target.
include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" ALLMESH_X86_64)
check_symbol_exists(__aarch64__ "" ALLMESH_AARCH64)

file(GLOB reduce_sources CONFIGURE_DEPENDS reduce/*.c)
list(FILTER reduce_sources EXCLUDE REGEX "kernels[.]c$")
add_library(allmesh_reduce OBJECT ${reduce_sources})
set(kernel_objects $<TARGET_OBJECTS:allmesh_reduce>)

function(allmesh_kernel_set name)
  set(target allmesh_kernels_${name})
  string(TOUPPER ${name} upper)
  add_library(${target} OBJECT reduce/kernels.c reduce/exact_kernels.c)
  target_compile_definitions(${target} PRIVATE KERNELS_${upper} KERNELS=am__kernels_${name}
                             EXACT_KERNEL=am__exact_kernel_${name})
  # Unoptimised, every kernel would hold the code of every type; so this ignores the build type.
  # Tracking variables through all that inlining costs more time than compiling it.
  target_compile_options(${target} PRIVATE -O2 -g1 ${ARGN})
  set(kernel_objects ${kernel_objects} $<TARGET_OBJECTS:${target}> PARENT_SCOPE)
endfunction()

allmesh_kernel_set(portable)
if(NOT ALLMESH_VECTOR_KERNELS)
  target_compile_definitions(allmesh_reduce PRIVATE PORTABLE_ONLY)
elseif(ALLMESH_X86_64)
  allmesh_kernel_set(avx2 -mavx2 -mf16c)
  # The set does not need FMA, so only this file may use it; exact.c checks that the CPU has it.
  set_property(SOURCE reduce/exact_kernels.c APPEND PROPERTY COMPILE_OPTIONS
               $<$<STREQUAL:$<TARGET_PROPERTY:NAME>,allmesh_kernels_avx2>:-mfma>)
  allmesh_kernel_set(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl)
elseif(ALLMESH_AARCH64)
  allmesh_kernel_set(neon)
endif()
