# percept::ops and percept::ops_cuda: static, and free of any framework. A program takes from them
# only what it calls.
find_package(OpenMP QUIET COMPONENTS CXX)

function(percept_add_ops_library name)
  add_library(percept_${name} STATIC)
  add_library(percept::${name} ALIAS percept_${name})
  set_target_properties(percept_${name} PROPERTIES EXPORT_NAME ${name} LINKER_LANGUAGE CXX)
  target_link_libraries(percept_${name} PRIVATE "$<BUILD_INTERFACE:percept_operators;${ARGN}>")
  percept_embed_cpu_kernels(percept_${name} percept_cpu_kernels)
  if(SKBUILD)
    set_target_properties(percept_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

percept_add_ops_library(ops percept_stubs)
target_link_libraries(percept_ops PUBLIC percept::dispatch)
target_include_directories(percept_ops INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/ops/include>)
# For CpuContext, which the user compiles. The installed package looks for OpenMP again.
if(TARGET OpenMP::OpenMP_CXX)
  target_link_libraries(percept_ops INTERFACE $<BUILD_INTERFACE:OpenMP::OpenMP_CXX>)
endif()

if(PERCEPT_HAS_CUDA)
  # The same operators, on stubs that take their CUDA kernels along. It must come before
  # percept::ops in a link, wherever the user names that.
  percept_add_ops_library(ops_cuda percept_cuda_stubs percept_cuda_kernels percept_cuda_context)
  target_link_libraries(percept_ops_cuda INTERFACE percept::ops CUDA::cudart_static)
  set_target_properties(percept_ops_cuda PROPERTIES INTERFACE_LINK_LIBRARIES_DIRECT_EXCLUDE percept::ops)
endif()
