add_library(percept_aten OBJECT)

# Most of the time that a file here takes to compile or lint goes to ATen's headers, so a family's
# files are compiled as one. Their private names must differ.
function(percept_add_family name)
  list(TRANSFORM ARGN REPLACE ".+" "#include \"aten_ext/\\0\"\n")
  string(JOIN "" includes ${ARGN})
  file(CONFIGURE OUTPUT ${name}_family.cpp CONTENT "${includes}")
  target_sources(percept_aten PRIVATE ${name}_family.cpp)
endfunction()

percept_add_family(cost_volume
  cost_volume/concat.cpp
  cost_volume/correlation.cpp
  cost_volume/lookup.cpp
  cost_volume/pooling.cpp
  cost_volume/pyramid.cpp
  cost_volume/sample_cost_volume.cpp
  cost_volume/shifted_products.cpp)
percept_add_family(contour
  contour/cues.cpp
  contour/filter_design.cpp
  contour/filters.cpp
  contour/gpb.cpp
  contour/graph.cpp
  contour/kmeans.cpp
  contour/lobpcg.cpp
  contour/multigrid.cpp
  contour/spectral.cpp
  contour/thinning.cpp)
percept_add_family(lidar
  lidar/boxes.cpp
  lidar/decode.cpp
  lidar/scatter.cpp
  lidar/voxels.cpp)
percept_add_family(norm
  norm/batch_norm.cpp
  norm/batch_norm_out.cpp
  norm/derivative.cpp
  norm/inputs.cpp
  norm/overlap.cpp)
percept_add_family(core
  autograd.cpp
  bridge.cpp
  checks.cpp
  cuda_library.cpp
  registration.cpp
  runtime.cpp
  vmap.cpp)

target_include_directories(percept_aten PRIVATE include shims)
target_link_libraries(percept_aten PRIVATE percept_headers percept::torch)
# The second makes ATen's headers declare only the operators that are included by name.
target_compile_definitions(percept_aten PRIVATE
  PERCEPT_VERSION="${PROJECT_VERSION}" AT_PER_OPERATOR_HEADERS)
percept_keep_registrars(percept_aten percept_anchor)
