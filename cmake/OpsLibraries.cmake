# percept::ops and percept::ops_cuda: static, and free of any framework. A program takes from them
# only what it calls.

# The archives themselves are private. The families' libraries link them too, and want no OpenMP.
function(percept_add_ops_library name)
  set(archive percept_${name}_archive)
  add_library(${archive} STATIC)
  set_target_properties(${archive} PROPERTIES
    OUTPUT_NAME percept_${name} EXPORT_NAME _${name} LINKER_LANGUAGE CXX)
  target_link_libraries(${archive} PRIVATE "$<BUILD_INTERFACE:percept_operators;${ARGN}>")
  percept_embed_cpu_kernels(${archive} percept_cpu_kernels)
  if(SKBUILD)
    set_target_properties(${archive} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()

  add_library(percept_${name} INTERFACE)
  add_library(percept::${name} ALIAS percept_${name})
  set_target_properties(percept_${name} PROPERTIES EXPORT_NAME ${name})
  target_link_libraries(percept_${name} INTERFACE ${archive})
endfunction()

percept_add_ops_library(ops percept_stubs)
target_link_libraries(percept_ops_archive PUBLIC percept::dispatch)
target_include_directories(percept_ops_archive INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/ops/include>)
# For CpuContext, which the user compiles. The installed package looks for OpenMP again.
find_package(OpenMP QUIET COMPONENTS CXX)
if(TARGET OpenMP::OpenMP_CXX)
  target_link_libraries(percept_ops INTERFACE $<BUILD_INTERFACE:OpenMP::OpenMP_CXX>)
endif()

if(PERCEPT_HAS_CUDA)
  # The same operators, on stubs that take their CUDA kernels along. Depending on the first archive
  # puts this one before it in a link, whatever the order in which the user names them.
  percept_add_ops_library(ops_cuda percept_cuda_stubs percept_cuda_kernels percept_cuda_context)
  target_link_libraries(percept_ops_cuda_archive INTERFACE percept_ops_archive CUDA::cudart_static)
  target_link_libraries(percept_ops_cuda INTERFACE percept::ops)
endif()
