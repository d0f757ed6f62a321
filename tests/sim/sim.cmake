# The simulator. It defines the functions of most files in src/os/, so the linker takes only the
# rest from the static library.
include(CheckFunctionExists)
check_function_exists(makecontext HAVE_MAKECONTEXT)

file(GLOB_RECURSE simulator_sources CONFIGURE_DEPENDS sim/*.c)
foreach(part config groups operations program state steps)
  list(APPEND simulator_sources random/${part}.c)
endforeach()
add_executable(simulator EXCLUDE_FROM_ALL ${simulator_sources})
target_link_libraries(simulator PRIVATE test_support PkgConfig::SODIUM)
set(wrapped mutex_lock mutex_trylock mutex_timedlock mutex_unlock rwlock_rdlock rwlock_wrlock
    rwlock_unlock cond_wait cond_timedwait cond_signal cond_broadcast atfork)
list(TRANSFORM wrapped PREPEND LINKER:--wrap=pthread_)
# Binding all symbols at the start spares each forked run that work.
target_link_options(simulator PRIVATE ${wrapped} LINKER:--wrap=randombytes_buf,--wrap=_exit,-z,now
                    LINKER:-T,${CMAKE_CURRENT_LIST_DIR}/kernel/statics.ld)

if(CMAKE_C_FLAGS MATCHES -fsanitize)
  set(reason "sanitizers cannot follow the simulator's stacks and copies of static variables")
elseif(NOT HAVE_MAKECONTEXT)
  set(reason "the simulator needs makecontext, which this C library lacks")
else()
  set_target_properties(simulator PROPERTIES EXCLUDE_FROM_ALL OFF)
  add_test(NAME sim/seeds COMMAND simulator --seeds 500)
  add_test(NAME sim/replay COMMAND simulator --seed 501 --seeds 60 --twice)
  add_test(NAME sim/64_ranks COMMAND simulator --seeds 12 --ranks 64 --program shrink)
  add_test(NAME sim/vanishing_hosts COMMAND simulator --seed 108 --seeds 1 --ranks 40 --program departure)
  foreach(program death power-loss abort late-shrink status-query teardown idle)
    add_test(NAME sim/${program}-cost COMMAND simulator --seeds 2 --ranks 64 --program ${program}-cost)
  endforeach()
  foreach(ranks 7 32 33 64)
    add_test(NAME sim/all-reduce-${ranks} COMMAND simulator --seeds 4 --ranks ${ranks} --program all-reduce)
  endforeach()
  return()
endif()
add_test(NAME sim/seeds COMMAND ${CMAKE_COMMAND} -E echo "skipped: ${reason}")
set_tests_properties(sim/seeds PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
