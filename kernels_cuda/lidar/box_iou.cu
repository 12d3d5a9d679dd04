// Box overlaps on CUDA. A block zeroes a tile of the result, and then fills in its near pairs.
#include "dispatch/arithmetic.h"
#include "kernels_cuda/lidar/box_pairs.cuh"

namespace percept::cuda {
namespace {

using dispatch::box_iou_stub;
using dispatch::ceil_div;

struct Params : dispatch::BoxIouArgs {
  Box* boxes;  // those of a, and then those of b
  Extent tiles_across;
};

__global__ void __launch_bounds__(kPairThreads) prepare_kernel(const __grid_constant__ Params p) {
  const std::int64_t index = global_thread(), rows = p.out.size[0];
  if (index >= rows + p.out.size[1]) return;
  const double* values = index < rows ? p.a + 5 * index : p.b + 5 * (index - rows);
  p.boxes[index] = Box::of(dispatch::box_from([&](int i) { return values[i]; }));
}

template <class Real>
__global__ void __launch_bounds__(kPairThreads) iou_kernel(const __grid_constant__ Params p) {
  unsigned tile = blockIdx.x;
  const std::int64_t left = p.tiles_across.peel(tile) * kPairThreads, top = tile * kWarp;
  const std::int64_t rows = p.out.size[0], columns = p.out.size[1];
  __shared__ BoxPairs pairs;
  __shared__ dispatch::Box<double> own[kPairThreads], others[kWarp];
  own[threadIdx.x] = p.boxes[rows + min(left + threadIdx.x, columns - 1)].exact;
  if (threadIdx.x < kWarp) others[threadIdx.x] = p.boxes[min(top + threadIdx.x, rows - 1)].exact;
  const unsigned near = pairs.load(rough_at(p.boxes + rows, left + threadIdx.x, columns),
                                   rough_at(p.boxes, top + threadIdx.x % kWarp, rows));
  Real* out = p.out.at<Real>(top, left);
  for (int row = 0; left + threadIdx.x < columns && row < min(rows - top, std::int64_t{kWarp});
       ++row) {
    out[row * columns + threadIdx.x] = 0;
  }
  pairs.for_each(near, [&](int column, int row) {
    if (own[column].is_near(others[row]))
      out[row * columns + column] = Real(iou_of(own[column], others[row]));
  });
}

void box_iou(const dispatch::BoxIouArgs& args, dispatch::Context& context) {
  const std::int64_t rows = args.out.size[0], columns = args.out.size[1];
  const Params params{args, context.scratch<Box>(rows + columns), ceil_div(columns, kPairThreads)};
  launch(context, prepare_kernel, {ceil_div(rows + columns, kPairThreads), kPairThreads}, params);
  launch(context,
         args.out.dtype == dispatch::DType::kFloat64 ? iou_kernel<double> : iou_kernel<float>,
         {ceil_div(rows, kWarp) * params.tiles_across, kPairThreads}, params);
}

}  // namespace

PERCEPT_REGISTER_CUDA(box_iou_stub, box_iou);

}  // namespace percept::cuda
