add_library(percept_aten OBJECT
  bridge.cpp
  checks.cpp
  runtime.cpp
  cost_volume/sample_cost_volume.cpp)
target_include_directories(percept_aten PRIVATE include)
target_link_libraries(percept_aten PRIVATE percept_headers percept::torch)
# The second makes ATen's headers declare only the operators that are included by name.
target_compile_definitions(percept_aten PRIVATE
  PERCEPT_VERSION="${PROJECT_VERSION}" AT_PER_OPERATOR_HEADERS)
percept_keep_registrars(percept_aten percept_anchor)
