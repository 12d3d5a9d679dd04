find_package(GTest QUIET)
if(NOT TARGET GTest::gmock)
  message(STATUS "Downloading GoogleTest. Without a network, install it instead (libgmock-dev).")
  include(FetchContent)
  FetchContent_Declare(googletest
    GIT_REPOSITORY https://github.com/google/googletest.git GIT_TAG v1.15.2 GIT_SHALLOW ON)
  FetchContent_MakeAvailable(googletest)
endif()

add_custom_target(percept_tests)

# Adds a program that the target percept_tests builds.
function(percept_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LINK} percept_headers GTest::gmock)
  add_dependencies(percept_tests ${name})
endfunction()

include(kernels/Tests.cmake)
if(PERCEPT_TORCH)
  include(link/Tests.cmake)
endif()
