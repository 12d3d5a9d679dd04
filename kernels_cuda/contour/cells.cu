// The first coarsening on CUDA: a thread per pixel for the degrees, then a thread per cell.
#include "dispatch/stubs/contour/cells.h"

#include "dispatch/arithmetic.h"
#include "kernels_cuda/runtime.cuh"

namespace percept::cuda {
namespace {

using dispatch::ceil_div;
using dispatch::CellArgs;
using dispatch::cells_stub;

constexpr int kThreads = 64;  // there are few cells to spread over the multiprocessors

__global__ void __launch_bounds__(kThreads) degree_kernel(const __grid_constant__ CellArgs p) {
  if (global_thread() >= p.pixels()) return;
  const int pixel = static_cast<int>(global_thread()), y = pixel / p.width, x = pixel % p.width;
  float degree = 0;
#pragma unroll
  for (int link = 0; link < dispatch::kLinks; ++link) {
    const auto [dy, dx] = dispatch::offset_of(link);
    degree += p.between(y, x, dy, dx);
    degree += p.between(y, x, -dy, -dx);
  }
  p.degree[pixel] = degree;
}

template <bool Link>
__global__ void __launch_bounds__(kThreads) cell_kernel(const __grid_constant__ CellArgs p) {
  const dispatch::ImageSize grid = p.cells();
  if (global_thread() >= grid.pixels()) return;
  const int cell = static_cast<int>(global_thread()), y = cell / grid.width, x = cell % grid.width;
  Link ? p.link(y, x) : p.split(y, x);
}

void cells(const CellArgs& args, dispatch::Context& context) {
  launch(context, degree_kernel, {ceil_div(args.pixels(), kThreads), kThreads}, args);
  const Grid grid{ceil_div(args.cells().pixels(), kThreads), kThreads};
  launch(context, cell_kernel<false>, grid, args);
  launch(context, cell_kernel<true>, grid, args);
}

}  // namespace

PERCEPT_REGISTER_CUDA(cells_stub, cells);

}  // namespace percept::cuda
