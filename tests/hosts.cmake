# The tests that `ctest -C hosts` adds: programs that are rerun with their ranks on several hosts.
# See support/placement.h for the layouts.
function(rerun link layout)
  set(environment TEST_HOSTS=${layout} TEST_LINK=${link} UCX_TLS=tcp
      LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/lib)
  foreach(name ${ARGN})
    string(REPLACE "/" "_" program test_${name})
    set(test hosts/${link}/${layout}/${name})
    add_test(NAME ${test} COMMAND ${program} CONFIGURATIONS hosts)
    set_tests_properties(${test} PROPERTIES TIMEOUT 600 ENVIRONMENT "${environment}")
  endforeach()
endfunction()

set(collectives ${names})
list(FILTER collectives INCLUDE REGEX "^(coll/|p2p/|mesh/(mesh|reshard)$|release/|transfer/[cv]|trace/traffic|comm/(split|alloc|posted)$)")
list(REMOVE_ITEM collectives coll/teams)
set(failures comm/abort comm/deadline comm/death comm/fork comm/shrink)

foreach(layout 0011 00011 0123)
  rerun(tcp ${layout} ${collectives} ${failures})
endforeach()
rerun(tcp 0120120 coll/counts coll/moves coll/ragged coll/reductions coll/tensors comm/split comm/shrink
      mesh/mesh)
rerun(tcp 0011 transport/shared_memory)
rerun(tcp 00000111 coll/moves coll/ragged coll/reductions coll/tensors)
foreach(name moves ragged reductions tensors)
  set_property(TEST hosts/tcp/00000111/coll/${name} APPEND PROPERTY ENVIRONMENT ALLMESH_DOMAIN_RANKS=2)
endforeach()
# One host, described as domains of two ranks, so that communicators of three or more have teams.
foreach(name ${collectives} ${failures})
  string(REPLACE "/" "_" program test_${name})
  add_test(NAME hosts/teams/${name} COMMAND ${program} CONFIGURATIONS hosts)
  set_tests_properties(hosts/teams/${name} PROPERTIES TIMEOUT 600 ENVIRONMENT ALLMESH_DOMAIN_RANKS=2)
endforeach()
rerun(tcp 011 coll/tensors coll/ragged)
set_property(TEST hosts/tcp/011/coll/tensors hosts/tcp/011/coll/ragged APPEND PROPERTY ENVIRONMENT
             TEST_DEVICE=hidden)
if(TARGET allmesh_tls)
  rerun(tls 0011 coll/moves comm/death comm/fork comm/shrink net/failure net/flood net/delivery
        p2p/send p2p/budget)
endif()
if(TARGET allmesh_ucx)
  rerun(ucx 0011 ${collectives} comm/death net/results net/failure net/flood)
  # A UCX built with assertions, as Debian's is, may abort if a peer dies while they connect.
  set_property(TEST hosts/ucx/0011/comm/death hosts/ucx/0011/net/failure APPEND PROPERTY ENVIRONMENT
               TEST_CONNECT_FIRST=1)
endif()
