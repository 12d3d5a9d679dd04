# What every layer compiles with. Includes are spelled from the project's root.
add_library(percept_headers INTERFACE)
target_include_directories(percept_headers INTERFACE ${PROJECT_SOURCE_DIR})
percept_cpu_tier_definitions(tier_definitions)
target_compile_definitions(percept_headers INTERFACE ${tier_definitions})

add_library(percept_dispatch OBJECT capability.cpp cuda_backend.cpp stub.cpp)
target_link_libraries(percept_dispatch PRIVATE percept_headers)

add_library(percept_stubs OBJECT stubs/stubs.cpp)
target_link_libraries(percept_stubs PRIVATE percept_headers)
