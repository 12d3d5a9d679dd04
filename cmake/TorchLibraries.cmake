# The libraries for PyTorch: percept::percept and percept::cuda are shared, percept::static and
# percept::cuda_static their static twins. Each pair is made of the same objects. Each family has
# static libraries of its own.

# The shared libraries' kernels know no torch, so that they serve the binding for any version of it.
add_library(percept_kernels SHARED)
target_link_libraries(percept_kernels PRIVATE
  "$<BUILD_INTERFACE:percept_all_stubs;percept_dispatch>" ${CMAKE_DL_LIBS})
percept_embed_cpu_kernels(percept_kernels percept_cpu_kernels)
set_target_properties(percept_kernels PROPERTIES EXPORT_NAME _kernels LINKER_LANGUAGE CXX)

list(TRANSFORM PERCEPT_FAMILIES PREPEND percept_aten_ OUTPUT_VARIABLE objects)
list(APPEND objects percept_aten_core percept_aten_anchor percept_operators)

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
endforeach()
target_link_libraries(percept PUBLIC percept_kernels)
target_link_libraries(percept_static PRIVATE "$<BUILD_INTERFACE:percept_all_stubs;percept_dispatch>")
percept_embed_cpu_kernels(percept_static percept_cpu_kernels)
set_target_properties(percept PROPERTIES INSTALL_RPATH $ORIGIN)
set_target_properties(percept_static PROPERTIES EXPORT_NAME static)
target_link_options(percept_static INTERFACE LINKER:--undefined=percept_anchor)
# Stubs and PyTorch's dispatcher keep pointers into these libraries, so they are never unloaded.
set(PERCEPT_SHARED_OPTIONS LINKER:-z,nodelete LINKER:--no-undefined)
target_link_options(percept PRIVATE ${PERCEPT_SHARED_OPTIONS})
target_link_options(percept_kernels PRIVATE ${PERCEPT_SHARED_OPTIONS})

if(PERCEPT_HAS_CUDA)
  add_library(percept_cuda SHARED)
  add_library(percept_cuda_static STATIC)
  add_library(percept::cuda ALIAS percept_cuda)
  add_library(percept::cuda_static ALIAS percept_cuda_static)
  target_link_libraries(percept_cuda PRIVATE percept_kernels INTERFACE percept)
  target_link_libraries(percept_cuda_static PUBLIC percept_static)
  foreach(library percept_cuda percept_cuda_static)
    target_link_libraries(${library} PRIVATE
      $<BUILD_INTERFACE:percept_cuda_kernels> CUDA::cudart_static)
    set_target_properties(${library} PROPERTIES LINKER_LANGUAGE CXX)
  endforeach()
  target_link_options(percept_cuda_static INTERFACE LINKER:--undefined=percept_cuda_anchor)
  # Our copy of the CUDA runtime stays ours.
  target_link_options(percept_cuda PRIVATE
    ${PERCEPT_SHARED_OPTIONS} LINKER:--exclude-libs,ALL LINKER:--as-needed)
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
