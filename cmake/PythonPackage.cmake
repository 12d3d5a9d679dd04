# Puts the shared libraries into the Python package, with what its loader must know beforehand. The
# kernels are in lib/, and the binding for each version of torch in a folder of its own below that.

function(percept_install_binding target version)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME percept)
  # Appended, since the same build also installs the C++ package, where the kernels lie beside it.
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH $ORIGIN/..)
  install(TARGETS ${target} LIBRARY DESTINATION torch_percept/lib/torch-${version} COMPONENT python)
endfunction()

percept_install_binding(percept ${PERCEPT_TORCH_VERSION})
foreach(version IN LISTS PERCEPT_MORE_TORCH_VERSIONS)
  set(binding percept_${version})
  target_link_libraries(${binding} PRIVATE percept_operators percept_kernels ${CMAKE_DL_LIBS})
  target_link_options(${binding} PRIVATE ${PERCEPT_SHARED_OPTIONS})
  set_target_properties(${binding} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/torch-${version})
  percept_install_binding(${binding} ${version})
endforeach()

string(REGEX REPLACE "[\"\\\n\t]" "" why_no_cuda "${PERCEPT_WHY_NO_CUDA}") # keeps the JSON valid
string(JOIN "\", \"" torches ${PERCEPT_TORCH_VERSION} ${PERCEPT_MORE_TORCH_VERSIONS})
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/build.json @ONLY CONTENT [[
{
  "version": "@PROJECT_VERSION@",
  "torches": ["@torches@"],
  "why_no_cuda": "@why_no_cuda@"
}
]])
install(FILES ${PROJECT_BINARY_DIR}/build.json DESTINATION torch_percept/lib COMPONENT python)
install(TARGETS percept_kernels LIBRARY DESTINATION torch_percept/lib COMPONENT python)
set_target_properties(percept_static PROPERTIES EXCLUDE_FROM_ALL ON)
if(PERCEPT_HAS_CUDA)
  install(TARGETS percept_cuda LIBRARY DESTINATION torch_percept/lib COMPONENT python)
  set_target_properties(percept_cuda_static PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
