include(CMakeFindDependencyMacro)
find_dependency(allmesh)
include(${CMAKE_CURRENT_LIST_DIR}/consumer.cmake)
