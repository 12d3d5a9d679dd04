add_library(percept_cuda_kernels OBJECT
  choice.cu
  runtime.cu
  contour/affinity.cu
  contour/block_products.cu
  contour/cells.cu
  contour/filter_bank.cu
  contour/half_disc.cu
  contour/kmeans.cu
  contour/parabola.cu
  contour/skeleton.cu
  contour/stencil_product.cu
  contour/suppression.cu
  cost_volume/concat/backward.cu
  cost_volume/concat/forward.cu
  cost_volume/lookup/backward.cu
  cost_volume/lookup/choose.cu
  cost_volume/lookup/forward.cu
  cost_volume/lookup/gradients.cu
  cost_volume/lookup/magnitudes.cu
  cost_volume/lookup/pixels.cu
  cost_volume/lookup/plan.cu
  cost_volume/lookup/position_grad.cu
  cost_volume/shifted_products/backward.cu
  cost_volume/shifted_products/band_gather.cu
  cost_volume/shifted_products/band_products.cu
  cost_volume/shifted_products/forward.cu
  cost_volume/shifted_products/quad_gather.cu
  cost_volume/shifted_products/quad_products.cu
  cost_volume/shifted_products/row_gather.cu
  cost_volume/shifted_products/small_products.cu
  lidar/box_iou.cu
  lidar/cell_sort.cu
  lidar/decode.cu
  lidar/nms.cu
  lidar/pillars.cu
  lidar/voxelize.cu
  norm/batch_norm.cu
  norm/batch_norm_backward.cu)
target_link_libraries(percept_cuda_kernels PRIVATE percept_headers)
target_compile_options(percept_cuda_kernels PRIVATE
  $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr --threads=0>)
percept_keep_registrars(percept_cuda_kernels percept_cuda_anchor)

# For reports, and for the error on a GPU that the build has no code for.
percept_spell_cuda_architectures(spelled ${PERCEPT_CUDA_ARCHITECTURES})
message(STATUS "Building CUDA kernels for ${spelled}")
file(CONFIGURE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/percept_cuda_build.h @ONLY CONTENT [[
#define PERCEPT_CUDA_TOOLKIT "@CMAKE_CUDA_COMPILER_VERSION@"
#define PERCEPT_CUDA_ARCHITECTURES "@spelled@"
]])
target_include_directories(percept_cuda_kernels PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
