# The whole-job random test. It links the shared library, so that LD_LIBRARY_PATH can put another
# build in its place.
file(GLOB random_sources CONFIGURE_DEPENDS random/*.c)
add_executable(random_jobs ${random_sources})
target_link_libraries(random_jobs PRIVATE allmesh::allmesh test_support PkgConfig::JANSSON)
if(TARGET allmesh_ucx)
  add_dependencies(random_jobs allmesh_ucx)
endif()

if(CMAKE_C_FLAGS MATCHES -fsanitize)
  set(quick_jobs 30)
else()
  set(quick_jobs 60)
endif()
add_test(NAME random COMMAND random_jobs --seed 1 --jobs ${quick_jobs} --parallel 3)
set_tests_properties(random PROPERTIES TIMEOUT 600)
