cmake_minimum_required(VERSION 3.25)
project(depth_operator LANGUAGES CXX)
if(NOT TARGET percept::percept)
  find_package(percept REQUIRED)
endif()

percept_add_cpu_kernels(depth_kernels SOURCES depth_cpu.cpp LINK percept::dispatch)
add_library(depth SHARED depth.cpp)
percept_embed_cpu_kernels(depth depth_kernels)
target_link_libraries(depth PRIVATE percept::percept percept::dispatch)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20) # unknown to CMake 3.25.1
  set_target_properties(depth PROPERTIES CUDA_STANDARD 20 CUDA_EXTENSIONS OFF)
  target_sources(depth PRIVATE depth_cuda.cu)
endif()
