cmake_minimum_required(VERSION 3.25)
project(cuda_graph LANGUAGES CXX)
if(NOT TARGET percept::cuda_static)
  find_package(percept REQUIRED COMPONENTS cuda_static)
endif()
find_package(CUDAToolkit REQUIRED)

add_executable(cuda_graph cuda_graph.cpp)
target_link_libraries(cuda_graph PRIVATE
  percept::cuda_static percept::libtorch CUDA::cudart_static)
