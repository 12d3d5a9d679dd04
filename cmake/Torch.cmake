# Provides percept::torch (torch_cpu and c10) and PERCEPT_TORCH_VERSION.
#
# Not find_package(Torch): with a CUDA build of PyTorch that demands a toolkit, rewrites the CUDA
# flags and links libtorch_cuda, none of which the operators need.

set(PERCEPT_TORCH_ROOT "" CACHE PATH "An unpacked LibTorch, or the folder of the torch package")

if(PERCEPT_TORCH_ROOT)
  set(torch_hints ${PERCEPT_TORCH_ROOT})
elseif(TORCH_INSTALL_PREFIX) # the enclosing project has called find_package(Torch)
  set(torch_hints ${TORCH_INSTALL_PREFIX})
else()
  set(torch_hints "")
  if(NOT SKBUILD)
    if(Torch_DIR)
      list(APPEND torch_hints ${Torch_DIR}/../../..)
    endif()
    foreach(prefix IN LISTS CMAKE_PREFIX_PATH) # LibTorch, or torch.utils.cmake_prefix_path
      list(APPEND torch_hints ${prefix} ${prefix}/../..)
    endforeach()
  endif()
  find_package(Python QUIET COMPONENTS Interpreter)
  if(Python_FOUND)
    execute_process(COMMAND ${Python_EXECUTABLE} -c
      "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
      OUTPUT_VARIABLE python_torch OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
    list(APPEND torch_hints ${python_torch})
  endif()
endif()

find_path(torch_root include/torch/headeronly/version.h PATHS ${torch_hints} NO_DEFAULT_PATH NO_CACHE)
if(NOT torch_root)
  message(FATAL_ERROR "PyTorch 2.11 or later was not found. Install it (pip install torch), or "
    "pass -DPERCEPT_TORCH_ROOT=<an unpacked LibTorch>.")
endif()
file(REAL_PATH ${torch_root} torch_root)

set(version_header ${torch_root}/include/torch/headeronly/version.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${version_header})
file(STRINGS ${version_header} version_lines REGEX "#define TORCH_VERSION_(MAJOR|MINOR|PATCH) ")
string(REGEX MATCHALL "[0-9]+" PERCEPT_TORCH_VERSION "${version_lines}")
list(JOIN PERCEPT_TORCH_VERSION . PERCEPT_TORCH_VERSION)
if(PERCEPT_TORCH_VERSION VERSION_LESS 2.11)
  message(FATAL_ERROR "torch-percept needs PyTorch 2.11 or later, found ${PERCEPT_TORCH_VERSION} "
    "in ${torch_root}")
endif()
message(STATUS "Found PyTorch ${PERCEPT_TORCH_VERSION}: ${torch_root}")

add_library(percept::torch INTERFACE IMPORTED GLOBAL)
target_include_directories(percept::torch INTERFACE
  ${torch_root}/include ${torch_root}/include/torch/csrc/api/include)
target_link_libraries(percept::torch INTERFACE
  ${torch_root}/lib/libtorch_cpu.so ${torch_root}/lib/libc10.so)
target_compile_features(percept::torch INTERFACE cxx_std_20)
