# Decides whether CUDA is built, and for which GPUs. Sets PERCEPT_HAS_CUDA, and then
# PERCEPT_CUDA_ARCHITECTURES; otherwise PERCEPT_WHY_NO_CUDA.
include(CheckLanguage)
include(${CMAKE_CURRENT_LIST_DIR}/CudaArchitectures.cmake)

set(PERCEPT_ARCH_LIST_WITHOUT_GPU All CACHE STRING "Used where no list is given and no GPU found")

set(PERCEPT_HAS_CUDA OFF)
string(TOUPPER "${PERCEPT_CUDA}" cuda_choice)
if(NOT cuda_choice MATCHES "^(AUTO|ON|OFF|1|0|TRUE|FALSE|YES|NO)$")
  message(FATAL_ERROR "PERCEPT_CUDA must be AUTO, ON or OFF, got '${PERCEPT_CUDA}'")
elseif(NOT cuda_choice)
  set(PERCEPT_WHY_NO_CUDA "PERCEPT_CUDA was OFF")
  return()
endif()

macro(percept_give_up_on_cuda reason)
  if(NOT cuda_choice STREQUAL AUTO)
    message(FATAL_ERROR "PERCEPT_CUDA is ${PERCEPT_CUDA}, but ${reason}")
  endif()
  message(STATUS "Building without CUDA: ${reason}")
  set(PERCEPT_WHY_NO_CUDA "${reason}")
  unset(CMAKE_CUDA_COMPILER CACHE) # look again next time
  return()
endmacro()

if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  find_program(nvcc_path nvcc NO_CACHE
    HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda /opt/cuda PATH_SUFFIXES bin)
  if(nvcc_path)
    set(ENV{CUDACXX} ${nvcc_path})
  endif()
endif()
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  percept_give_up_on_cuda("no working nvcc was found (set CUDA_HOME or CUDACXX)")
endif()
execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE nvcc_version)
if(NOT nvcc_version MATCHES "release ([0-9.]+)" OR CMAKE_MATCH_1 VERSION_LESS 12)
  percept_give_up_on_cuda("${CMAKE_CUDA_COMPILER} is not nvcc 12 or later")
endif()

if(TORCH_CUDA_ARCH_LIST)
  set(arch_list "${TORCH_CUDA_ARCH_LIST}")
elseif("$ENV{TORCH_CUDA_ARCH_LIST}" MATCHES "[^ ]")
  set(arch_list "$ENV{TORCH_CUDA_ARCH_LIST}")
else()
  set(arch_list native)
endif()
if(arch_list MATCHES "^ *([Nn]ative|[Aa]uto) *$")
  execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
    OUTPUT_VARIABLE local_gpus RESULT_VARIABLE failed ERROR_QUIET)
  string(REGEX MATCHALL "[0-9]+\\.[0-9]" arch_list "${local_gpus}")
  if(failed OR NOT arch_list)
    set(arch_list ${PERCEPT_ARCH_LIST_WITHOUT_GPU})
    if(EXISTS /etc/nv_tegra_release) # a Jetson, which may have no nvidia-smi
      set(arch_list 8.7 11.0)
    endif()
  endif()
endif()
percept_parse_cuda_architectures(wanted "${arch_list}")

execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-arch OUTPUT_VARIABLE known)
percept_buildable_cuda_architectures(PERCEPT_CUDA_ARCHITECTURES "${known}" ${wanted})
if(NOT PERCEPT_CUDA_ARCHITECTURES)
  percept_give_up_on_cuda("compute capability ${arch_list} is not supported (7.5 or later is)")
endif()

set(CMAKE_CUDA_ARCHITECTURES ${PERCEPT_CUDA_ARCHITECTURES})
enable_language(CUDA)
find_package(CUDAToolkit REQUIRED)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20) # unknown to Debian 12's CMake 3.25.1
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_RUNTIME_LIBRARY None) # CUDA::cudart_static is linked by name
set(PERCEPT_HAS_CUDA ON)
