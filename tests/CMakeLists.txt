include(GoogleTest.cmake)

add_custom_target(percept_tests)

# Adds a program that the target percept_tests builds.
function(percept_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINK")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LINK} percept_headers GTest::gmock)
  add_dependencies(percept_tests ${name})
endfunction()

include(kernels/Tests.cmake)
if(PERCEPT_TORCH AND PERCEPT_INSTALL)
  include(package/Tests.cmake)
  add_subdirectory(../tools/bench/stub_call stub_call)
  add_library(guard_allocator MODULE python/support/guard_allocator.cpp)
  target_link_libraries(guard_allocator PRIVATE percept::torch)
  add_dependencies(percept_tests guard_allocator stub_call)
endif()
