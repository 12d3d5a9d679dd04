# Provides the target xsimd: the installed one, else a pinned download.

# xsimd's version file accepts one major version only, so the version is compared here.
find_package(xsimd QUIET)
if(xsimd_FOUND AND xsimd_VERSION VERSION_LESS 8.1)
  message(FATAL_ERROR "torch-percept needs xsimd 8.1 or later, found ${xsimd_VERSION} in "
    "${xsimd_DIR}. Pass -DCMAKE_DISABLE_FIND_PACKAGE_xsimd=ON to download a newer one.")
elseif(NOT TARGET xsimd)
  message(STATUS "Downloading xsimd. Without a network, install it instead (libxsimd-dev).")
  include(FetchContent)
  FetchContent_Declare(xsimd
    URL https://github.com/xtensor-stack/xsimd/archive/14.2.0.tar.gz
    URL_HASH SHA256=21e841ab684b05331e81e7f782431753a029ef7b7d9d6d3ddab837e7782a40ee
    SOURCE_SUBDIR include) # has no CMakeLists.txt: we want the headers, not its install rules
  FetchContent_MakeAvailable(xsimd)
  add_library(xsimd INTERFACE IMPORTED)
  target_include_directories(xsimd INTERFACE ${xsimd_SOURCE_DIR}/include)
endif()
