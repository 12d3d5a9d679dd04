# The libraries for PyTorch: percept::percept and percept::cuda are shared, percept::static and
# percept::cuda_static their static twins. Each pair is made of the same objects. Each family has
# static libraries of its own.

list(TRANSFORM PERCEPT_FAMILIES PREPEND percept_aten_ OUTPUT_VARIABLE objects)
list(APPEND objects percept_aten_core percept_aten_anchor percept_operators percept_all_stubs
  percept_dispatch)

add_library(percept SHARED)
add_library(percept_static STATIC)
add_library(percept::percept ALIAS percept)
add_library(percept::static ALIAS percept_static)
foreach(library percept percept_static)
  target_link_libraries(${library}
    PUBLIC percept::torch
    PRIVATE "$<BUILD_INTERFACE:${objects}>" ${CMAKE_DL_LIBS}
    INTERFACE percept::dispatch)
  # These hold the dispatcher too. Its archive is linked after them, so there stays one copy.
  set_target_properties(${library} PROPERTIES
    INTERFACE_LINK_LIBRARIES_DIRECT_EXCLUDE percept::dispatch)
  target_include_directories(${library} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/aten_ext/include>
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/ops/include>)
  percept_embed_cpu_kernels(${library} percept_cpu_kernels)
endforeach()
set_target_properties(percept PROPERTIES INSTALL_RPATH $ORIGIN)
set_target_properties(percept_static PROPERTIES EXPORT_NAME static)
target_link_options(percept_static INTERFACE LINKER:--undefined=percept_anchor)
# Stubs and PyTorch's dispatcher keep pointers into these libraries, so they are never unloaded.
target_link_options(percept PRIVATE LINKER:-z,nodelete LINKER:--no-undefined)

if(PERCEPT_HAS_CUDA)
  add_library(percept_cuda SHARED)
  add_library(percept_cuda_static STATIC)
  add_library(percept::cuda ALIAS percept_cuda)
  add_library(percept::cuda_static ALIAS percept_cuda_static)
  target_link_libraries(percept_cuda PUBLIC percept)
  target_link_libraries(percept_cuda_static PUBLIC percept_static)
  foreach(library percept_cuda percept_cuda_static)
    target_link_libraries(${library} PRIVATE
      $<BUILD_INTERFACE:percept_cuda_kernels> CUDA::cudart_static)
    set_target_properties(${library} PROPERTIES LINKER_LANGUAGE CXX)
  endforeach()
  target_link_options(percept_cuda_static INTERFACE LINKER:--undefined=percept_cuda_anchor)
  # Our copy of the CUDA runtime stays ours.
  target_link_options(percept_cuda PRIVATE
    LINKER:-z,nodelete LINKER:--no-undefined LINKER:--exclude-libs,ALL LINKER:--as-needed)
  # Nothing calls into the shared library, so --as-needed would drop it from a program.
  target_link_options(percept_cuda INTERFACE
    "LINKER:--push-state,--no-as-needed,$<TARGET_FILE:percept::cuda>,--pop-state")
  set_target_properties(percept_cuda PROPERTIES EXPORT_NAME cuda INSTALL_RPATH $ORIGIN)
  set_target_properties(percept_cuda_static PROPERTIES EXPORT_NAME cuda_static)
endif()

function(percept_add_family_library name family kernels)
  add_library(percept_${name} STATIC)
  add_library(percept::${name} ALIAS percept_${name})
  target_link_libraries(percept_${name}
    PUBLIC ${kernels} percept::torch
    PRIVATE "$<BUILD_INTERFACE:percept_aten_${family};percept_aten_core>" ${CMAKE_DL_LIBS})
  target_include_directories(percept_${name} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/aten_ext/include>)
  target_link_options(percept_${name} INTERFACE LINKER:--undefined=percept_${family}_anchor)
  set_target_properties(percept_${name} PROPERTIES EXPORT_NAME ${name} LINKER_LANGUAGE CXX)
  if(SKBUILD)
    set_target_properties(percept_${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

foreach(family IN LISTS PERCEPT_FAMILIES)
  percept_add_family_library(${family}_static ${family} percept_ops_archive)
  if(PERCEPT_HAS_CUDA)
    percept_add_family_library(${family}_cuda_static ${family} percept_ops_cuda_archive)
  endif()
endforeach()
