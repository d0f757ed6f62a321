# Runs while the wheel is put together: copies in what `binaries` and `modules` need beyond the C
# library, with the licence of each where Debian's package tells it.
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${binaries} MODULES ${modules}
     RESOLVED_DEPENDENCIES_VAR libraries PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread)\\.so")
file(MAKE_DIRECTORY ${CMAKE_INSTALL_PREFIX}/licences)
foreach(library ${libraries})
  cmake_path(GET library FILENAME name)
  file(REAL_PATH ${library} real)
  file(COPY_FILE ${real} ${CMAKE_INSTALL_PREFIX}/lib/${name})
  execute_process(COMMAND dpkg-query --search ${real} OUTPUT_VARIABLE owner ERROR_QUIET)
  if(owner MATCHES "^([^:]+):")
    file(COPY_FILE /usr/share/doc/${CMAKE_MATCH_1}/copyright
         ${CMAKE_INSTALL_PREFIX}/licences/${CMAKE_MATCH_1} RESULT ignored)
  endif()
endforeach()
