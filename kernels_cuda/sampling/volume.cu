// The lookup in stored volumes on CUDA. A lane blends its column's window, a pane at a time.
#include "kernels_cuda/sampling/volume_columns.cuh"

namespace percept::cuda {
namespace {

using dispatch::lookup_volume_stub;

template <class T>
__global__ void __launch_bounds__(VolumeGrid::kThreads)
    volume_kernel(const __grid_constant__ VolumeGrid p) {
  using Real = RealOf<T>;
  const VolumePixel at(p);
  if (at.first_layer >= p.layers) return;
  const VolumeColumn<T> own(p, at, at.first_layer);
  const Real far = own.window.fraction, near = 1 - far;
  T* out = own.taps;
#pragma unroll 1
  for (int tap = 0; tap < p.taps(); tap += kPaneTaps) {
    const int left = p.taps() - tap;
    Real pane[kPanePoints];
    own.load_pane(tap, left, pane);
#pragma unroll
    for (int k = 0; k < kPaneTaps; ++k, out += p.planes.stride[3]) {
      if (at.exists && k < left) *out = T(fma(far, pane[k + 1], near * pane[k]));
    }
  }
}

void look_up(const dispatch::VolumeArgs& args, dispatch::Context& context) {
  const VolumeGrid params(args, args.out);
  with_stored(args.out.dtype,
              [&]<class T>(T) { launch(context, volume_kernel<T>, params.grid(), params); });
}

}  // namespace

PERCEPT_REGISTER_CUDA(lookup_volume_stub, look_up);

}  // namespace percept::cuda
