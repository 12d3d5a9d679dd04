# percept_find_torch(<problem>)
#
# Provides percept::torch (torch_cpu and c10), percept::libtorch (all of it, for CUDA tensors and
# AOTInductor models), PERCEPT_TORCH_VERSION and PERCEPT_TORCH_FOLDER.
# Sets <problem> to why it could not, or to "".
#
# Not find_package(Torch): with a CUDA build of PyTorch that demands a toolkit, rewrites the CUDA
# flags and links libtorch_cuda, none of which the operators need.

set(PERCEPT_TORCH_ROOT "" CACHE PATH "An unpacked LibTorch, or the folder of the torch package")

function(percept_locate_torch result)
  set(marker include/torch/headeronly/version.h)
  set(hints "")
  if(PERCEPT_TORCH_ROOT)
    set(hints ${PERCEPT_TORCH_ROOT})
  elseif(TORCH_INSTALL_PREFIX) # the enclosing project has called find_package(Torch)
    set(hints ${TORCH_INSTALL_PREFIX})
  elseif(NOT SKBUILD)
    if(Torch_DIR)
      list(APPEND hints ${Torch_DIR}/../../..)
    endif()
    cmake_path(CONVERT "$ENV{CMAKE_PREFIX_PATH}" TO_CMAKE_PATH_LIST from_environment)
    foreach(prefix IN LISTS CMAKE_PREFIX_PATH from_environment)
      list(APPEND hints ${prefix} ${prefix}/../..) # LibTorch, or torch.utils.cmake_prefix_path
    endforeach()
  endif()
  find_path(percept_torch_root ${marker} PATHS ${hints} NO_DEFAULT_PATH NO_CACHE)

  if(NOT percept_torch_root AND NOT PERCEPT_TORCH_ROOT AND NOT TORCH_INSTALL_PREFIX)
    find_package(Python QUIET COMPONENTS Interpreter)
    if(Python_FOUND)
      execute_process(COMMAND ${Python_EXECUTABLE} -c
        "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
        OUTPUT_VARIABLE hints OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
      find_path(percept_torch_root ${marker} PATHS ${hints} NO_DEFAULT_PATH NO_CACHE)
    endif()
  endif()
  set(${result} ${percept_torch_root} PARENT_SCOPE)
endfunction()

# Links the shared libraries even under --as-needed. This is no link option, which would put them
# before the user's objects: under LTO, GNU ld then loses the template instances that both define.
function(percept_always_link target)
  list(JOIN ARGN , libraries)
  target_link_libraries(${target} INTERFACE
    "-Wl,--push-state,--no-as-needed,\"${libraries}\",--pop-state")
endfunction()

function(percept_read_torch_version result root)
  set(header ${root}/include/torch/headeronly/version.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(STRINGS ${header} lines REGEX "#define TORCH_VERSION_(MAJOR|MINOR|PATCH) ")
  string(REGEX MATCHALL "[0-9]+" version "${lines}")
  list(JOIN version . version)
  set(${result} ${version} PARENT_SCOPE)
endfunction()

function(percept_import_torch target root)
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  target_include_directories(${target} INTERFACE
    ${root}/include ${root}/include/torch/csrc/api/include)
  target_link_libraries(${target} INTERFACE ${root}/lib/libtorch_cpu.so ${root}/lib/libc10.so)
  # A program may reach these through our shared library alone, which does not know their folder.
  percept_always_link(${target} ${root}/lib/libtorch_cpu.so ${root}/lib/libc10.so)
  target_compile_features(${target} INTERFACE cxx_std_20)
endfunction()

function(percept_find_torch problem)
  percept_locate_torch(root)
  if(NOT root)
    set(${problem} "PyTorch 2.11 or later was not found. Install it (pip install torch), or pass \
-DPERCEPT_TORCH_ROOT=<an unpacked LibTorch>." PARENT_SCOPE)
    return()
  endif()
  file(REAL_PATH ${root} root)

  percept_read_torch_version(version ${root})
  if(version VERSION_LESS 2.11)
    set(${problem} "torch-percept needs PyTorch 2.11 or later, found ${version} in ${root}"
      PARENT_SCOPE)
    return()
  endif()
  set(${problem} "" PARENT_SCOPE)
  set(PERCEPT_TORCH_VERSION ${version} PARENT_SCOPE)
  set(PERCEPT_TORCH_FOLDER ${root} PARENT_SCOPE)
  if(TARGET percept::torch)
    return()
  endif()

  percept_import_torch(percept::torch ${root})
  add_library(percept::libtorch INTERFACE IMPORTED GLOBAL)
  file(GLOB c10_cuda ${root}/lib/libc10_cuda.so)
  target_link_libraries(percept::libtorch INTERFACE percept::torch ${c10_cuda})
  # Its backends register themselves. Nothing calls into it, so --as-needed would drop it.
  percept_always_link(percept::libtorch ${root}/lib/libtorch.so)
endfunction()
