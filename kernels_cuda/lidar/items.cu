// The stages with independent items, on CUDA: a thread takes one.
#include "dispatch/stubs/lidar/items.h"

#include "dispatch/arithmetic.h"
#include "kernels_cuda/runtime.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda {
namespace {

using dispatch::gates_stub;
using dispatch::point_cells_stub;
using dispatch::points_in_boxes_stub;
using dispatch::solid_iou_stub;
using dispatch::solids_stub;
using dispatch::sweeps_stub;

constexpr int kThreads = 128;

template <class Args>
__global__ void __launch_bounds__(kThreads) item_kernel(const __grid_constant__ Args args) {
  if (global_thread() < args.count()) args(global_thread(), ReadElement<double>{});
}

template <class Args>
void each_item(const Args& args, dispatch::Context& context) {
  launch(context, item_kernel<Args>, {dispatch::ceil_div(args.count(), kThreads), kThreads}, args);
}

}  // namespace

PERCEPT_REGISTER_CUDA(sweeps_stub, each_item<dispatch::SweepsArgs>);
PERCEPT_REGISTER_CUDA(point_cells_stub, each_item<dispatch::PointCellsArgs>);
PERCEPT_REGISTER_CUDA(gates_stub, each_item<dispatch::GatesArgs>);
PERCEPT_REGISTER_CUDA(solids_stub, each_item<dispatch::SolidsArgs>);
PERCEPT_REGISTER_CUDA(solid_iou_stub, each_item<dispatch::SolidIouArgs>);
PERCEPT_REGISTER_CUDA(points_in_boxes_stub, each_item<dispatch::PointsInBoxesArgs>);

}  // namespace percept::cuda
