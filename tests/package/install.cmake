# Installs BUILD, and moves the result to PREFIX.
file(REMOVE_RECURSE ${PREFIX} ${PREFIX}.first)
execute_process(COMMAND ${CMAKE_COMMAND} --install ${BUILD} --component cpp --prefix ${PREFIX}.first
  OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
file(RENAME ${PREFIX}.first ${PREFIX})

file(GLOB_RECURSE scripts ${PREFIX}/*.cmake)
foreach(script IN LISTS scripts)
  file(READ ${script} text)
  foreach(folder ${BUILD} ${SOURCE})
    string(FIND "${text}" "${folder}/" at)
    if(at GREATER -1)
      message(FATAL_ERROR "${script} names ${folder}, so the package cannot be moved")
    endif()
  endforeach()
endforeach()
