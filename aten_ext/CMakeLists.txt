add_library(percept_aten OBJECT
  bridge.cpp
  checks.cpp
  cuda_library.cpp
  registration.cpp
  runtime.cpp
  contour/cues.cpp
  contour/filter_design.cpp
  contour/filters.cpp
  contour/gpb.cpp
  contour/graph.cpp
  contour/kmeans.cpp
  contour/lobpcg.cpp
  contour/multigrid.cpp
  contour/spectral.cpp
  contour/thinning.cpp
  cost_volume/concat.cpp
  cost_volume/correlation.cpp
  cost_volume/lookup.cpp
  cost_volume/pooling.cpp
  cost_volume/pyramid.cpp
  cost_volume/sample_cost_volume.cpp
  cost_volume/shifted_products.cpp
  lidar/boxes.cpp
  lidar/decode.cpp
  lidar/scatter.cpp
  lidar/voxels.cpp
  norm/batch_norm.cpp
  norm/batch_norm_out.cpp
  norm/inputs.cpp
  norm/overlap.cpp)
target_include_directories(percept_aten PRIVATE include)
target_link_libraries(percept_aten PRIVATE percept_headers percept::torch)
# The second makes ATen's headers declare only the operators that are included by name.
target_compile_definitions(percept_aten PRIVATE
  PERCEPT_VERSION="${PROJECT_VERSION}" AT_PER_OPERATOR_HEADERS)
percept_keep_registrars(percept_aten percept_anchor)
