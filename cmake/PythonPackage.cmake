# Puts the shared libraries into the Python package, with what its loader must know beforehand.

string(REGEX REPLACE "[\"\\\n\t]" "" why_no_cuda "${PERCEPT_WHY_NO_CUDA}") # keeps the JSON valid
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/build.json @ONLY CONTENT [[
{
  "version": "@PROJECT_VERSION@",
  "torch": "@PERCEPT_TORCH_VERSION@",
  "why_no_cuda": "@why_no_cuda@"
}
]])
install(FILES ${PROJECT_BINARY_DIR}/build.json DESTINATION torch_percept/lib COMPONENT python)
install(TARGETS percept LIBRARY DESTINATION torch_percept/lib COMPONENT python)
set_target_properties(percept_static PROPERTIES EXCLUDE_FROM_ALL ON)
if(PERCEPT_HAS_CUDA)
  install(TARGETS percept_cuda LIBRARY DESTINATION torch_percept/lib COMPONENT python)
  set_target_properties(percept_cuda_static PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
