# Provides GTest::gmock and its kin: the installed ones, else a download.
find_package(GTest QUIET)
if(NOT TARGET GTest::gmock)
  message(STATUS "Downloading GoogleTest. Without a network, install it instead (libgmock-dev).")
  include(FetchContent)
  FetchContent_Declare(googletest
    GIT_REPOSITORY https://github.com/google/googletest.git GIT_TAG v1.15.2 GIT_SHALLOW ON)
  FetchContent_MakeAvailable(googletest)
  foreach(library gtest gtest_main gmock) # their warnings are not ours to fix
    target_compile_options(${library} PRIVATE -w)
  endforeach()
endif()
