# The kit's headers, which users include as <percept/dispatch/...>. The others are private.
set(public arithmetic.h capability.h context.h macros.h stub.h view.h)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/percept)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/include/percept/dispatch SYMBOLIC)
list(TRANSFORM public PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set(PERCEPT_DISPATCH_HEADERS ${public} PARENT_SCOPE)

# What every layer compiles with. Includes are spelled from the project's root.
add_library(percept_headers INTERFACE)
target_include_directories(percept_headers INTERFACE
  ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/include)
percept_cpu_tier_definitions(tier_definitions)
target_compile_definitions(percept_headers INTERFACE ${tier_definitions})

add_library(percept_dispatch OBJECT bfloat16.cpp capability.cpp cuda_backend.cpp stub.cpp)
target_link_libraries(percept_dispatch PRIVATE percept_headers)
target_compile_options(percept_dispatch PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Os>) # it runs once

# Each stub that a header declares is defined in an object of its own, for the baseline CPU, so that
# a static link takes only the kernels that it calls.
percept_glob(headers stubs/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
set(definitions "")
foreach(file IN LISTS headers)
  file(STRINGS ${file} lines REGEX "^PERCEPT_DECLARE_STUB")
  string(REGEX MATCHALL "[a-z0-9_]+_stub" stubs "${lines}")
  set(header dispatch/${file})
  foreach(stub IN LISTS stubs)
    configure_file(stub.cpp.in ${stub}.cpp @ONLY)
    list(APPEND definitions ${stub}.cpp)
  endforeach()
endforeach()
add_library(percept_stubs OBJECT EXCLUDE_FROM_ALL ${definitions})
target_link_libraries(percept_stubs PRIVATE percept_headers)

# Libraries that hold every operator take them all in one object, which compiles faster.
add_library(percept_all_stubs OBJECT ${definitions})
target_link_libraries(percept_all_stubs PRIVATE percept_headers)
set_target_properties(percept_all_stubs PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# These twins also take their CUDA kernels along.
add_library(percept_cuda_stubs OBJECT EXCLUDE_FROM_ALL ${definitions})
target_link_libraries(percept_cuda_stubs PRIVATE percept_headers)
target_compile_definitions(percept_cuda_stubs PRIVATE PERCEPT_PULLS_CUDA)

add_library(percept_dispatch_archive STATIC $<TARGET_OBJECTS:percept_dispatch>)
add_library(percept::dispatch ALIAS percept_dispatch_archive)
set_target_properties(percept_dispatch_archive PROPERTIES
  OUTPUT_NAME percept_dispatch EXPORT_NAME dispatch)
target_include_directories(percept_dispatch_archive INTERFACE
  $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
target_compile_definitions(percept_dispatch_archive INTERFACE ${tier_definitions})
target_compile_features(percept_dispatch_archive INTERFACE cxx_std_20)
