# Fails if one of OBJECTS exports anything but entry points, or has a static initialiser.
foreach(object IN LISTS OBJECTS)
  execute_process(COMMAND ${NM} --extern-only --defined-only --format=posix ${object}
    OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX REPLACE "percept_entry_[a-z0-9_]+ T [^\n]*\n" "" leaked "${symbols}")
  if(NOT symbols OR leaked)
    message(FATAL_ERROR "${object} must export its entry points alone, but exports:\n${symbols}")
  endif()
  execute_process(COMMAND ${READELF} --wide --sections ${object}
    OUTPUT_VARIABLE sections COMMAND_ERROR_IS_FATAL ANY)
  if(sections MATCHES "(INIT_ARRAY|\\.ctors| GROUP )")
    message(FATAL_ERROR "${object} has a ${CMAKE_MATCH_1} section")
  endif()
  message(STATUS "Clean: ${object}")
endforeach()
