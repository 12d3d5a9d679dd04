# What find_package(percept) says where something is missing.

# Configures a project that asks for `components`; `expected` is "" or a part of the error.
function(try components expected)
  file(WRITE ${WORK}/find/CMakeLists.txt "cmake_minimum_required(VERSION 3.16)
project(user LANGUAGES CXX)
find_package(percept REQUIRED ${components})
find_package(percept REQUIRED ${components})\n")
  file(REMOVE_RECURSE ${WORK}/find/build)
  execute_process(COMMAND ${CMAKE_COMMAND} -S ${WORK}/find -B ${WORK}/find/build ${CONFIGURE}
    -DCMAKE_PREFIX_PATH=${WORK}/prefix ${ARGN} RESULT_VARIABLE failed ERROR_VARIABLE text OUTPUT_QUIET)
  string(REGEX REPLACE "[ \n]+" " " text "${text}")
  if((expected AND NOT (failed AND text MATCHES "${expected}")) OR (failed AND NOT expected))
    message(FATAL_ERROR "'${components}' with '${ARGN}' should give '${expected}', gave: ${text}")
  endif()
endfunction()

set(other ${WORK}/other_torch)
file(WRITE ${other}/include/torch/headeronly/version.h
  "#define TORCH_VERSION_MAJOR 9\n#define TORCH_VERSION_MINOR 1\n#define TORCH_VERSION_PATCH 0\n")

try("" "was built with PyTorch [0-9.]+, but .* has 9.1.0" -DPERCEPT_TORCH_ROOT=${other})
try("" "PyTorch 2.11 or later was not found" -DPERCEPT_TORCH_ROOT=${WORK}/nowhere)
try(dispatch "" -DPERCEPT_TORCH_ROOT=${WORK}/nowhere)
try(ops "" -DPERCEPT_TORCH_ROOT=${WORK}/nowhere -DCMAKE_DISABLE_FIND_PACKAGE_OpenMP=ON)
try(sonar "no usable percept::sonar")
if(HAS_CUDA)
  try(cuda "" -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON)
  try(cuda_static "needs CUDA toolkit" -DCMAKE_DISABLE_FIND_PACKAGE_CUDAToolkit=ON)
endif()
