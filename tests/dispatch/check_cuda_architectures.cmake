# The spellings of TORCH_CUDA_ARCH_LIST.
cmake_minimum_required(VERSION 3.25)
include(${CMAKE_CURRENT_LIST_DIR}/../../cmake/CudaArchitectures.cmake)

function(expect text spelling)
  percept_parse_cuda_architectures(parsed "${text}")
  percept_spell_cuda_architectures(spelled ${parsed})
  if(NOT "${parsed}" STREQUAL "${ARGN}" OR NOT spelled STREQUAL spelling)
    message(FATAL_ERROR "'${text}' gave '${parsed}', spelled '${spelled}'")
  endif()
endfunction()

expect("8.6" "8.6" 86-real)
expect("9.0;8.0" "8.0 9.0" 80-real 90-real)
expect(" 7.5  12.0+PTX " "7.5 12.0+PTX" 75-real 120-real 120-virtual)
expect("8.0,8.9 +ptx" "8.0 8.9+PTX" 80-real 89-real 89-virtual)
expect("9.0a;9.0;sm_100" "9.0 10.0" 90-real 100-real)
expect("Ampere Hopper+PTX" "8.0 8.6+PTX 9.0+PTX" 80-real 86-real 86-virtual 90-real 90-virtual)
expect("7.5-PTX" "7.5-PTX" 75-virtual)
expect("All" "7.5 8.0 9.0 10.0 12.0+PTX" 75-real 80-real 90-real 100-real 120-real 120-virtual)

set(CMAKE_SYSTEM_PROCESSOR aarch64)
expect("All" "7.5 8.0 8.7 9.0 10.0 11.0 12.0+PTX"
  75-real 80-real 87-real 90-real 100-real 110-real 120-real 120-virtual)

function(expect_built text)
  percept_parse_cuda_architectures(parsed "${text}")
  set(nvcc_12_4 "compute_70\ncompute_75\ncompute_80\ncompute_87\ncompute_90\ncompute_89\n")
  percept_buildable_cuda_architectures(built "${nvcc_12_4}" ${parsed})
  if(NOT "${built}" STREQUAL "${ARGN}")
    message(FATAL_ERROR "'${text}' builds '${built}'")
  endif()
endfunction()

expect_built("12.0" 90-virtual)
expect_built("7.0 7.5 10.0 12.0+PTX" 75-real 90-virtual)
expect_built("8.7 9.0+PTX" 87-real 90-real 90-virtual)
expect_built("6.1")
