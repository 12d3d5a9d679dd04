// Convex upsampling on CUDA. A thread keeps the nine weights of each column of its run in
// registers, and goes through the channels.
#include "kernels_cuda/sampling/upsample_runs.cuh"

namespace percept::cuda {
namespace {

using dispatch::convex_upsample_stub;

struct Params : UpsampleGrid {
  RunView out;
};

template <class T, class Weight, int Run>
__global__ void __launch_bounds__(Params::kThreads, sizeof(T) < sizeof(double) ? 3 : 2)
    upsample_kernel(const __grid_constant__ Params p) {
  using Real = RealOf<Weight>;
  const UpsampleRun<T, Weight, Run> own(p);
  if (!own.exists) return;
  auto next = own.neighbours(0);  // each channel is asked for while the one before is in use
  Real weights[kNine][Run];
  own.load_weights(weights);
  T* out = own.template in<T>(p.out);
  const int channels = static_cast<int>(p.input.size[1]);
#pragma unroll 1
  for (int c = 0; c < channels; ++c, out += p.out.stride[1]) {
    const auto neighbours = next;
    if (c + 1 < channels) next = own.neighbours(c + 1);
    Real sums[Run] = {};
    own.each([&](int k, int r) { sums[r] = fma(weights[k][r], Real(neighbours[k]), sums[r]); });
    Vector<T, Run> results;
#pragma unroll
    for (int r = 0; r < Run; ++r) results[r] = T(static_cast<Real>(p.scale) * sums[r]);
    if constexpr (Run > 1) {
      if (p.out.access == RunView::kVectors) {
        store_global(out, results);
        continue;
      }
    }
#pragma unroll
    for (int r = 0; r < Run; ++r) out[r * p.out.stride[3]] = results[r];
  }
}

void upsample(const dispatch::UpsampleArgs& args, dispatch::Context& context) {
  with_upsample_kernel(args, [&]<class T, class Weight, class Run>(T, Weight, Run) {
    const Params params{{args, Run::value}, {args.out, Run::value}};
    launch(context, upsample_kernel<T, Weight, Run::value>, params.grid(), params);
  });
}

}  // namespace

PERCEPT_REGISTER_CUDA(convex_upsample_stub, upsample);

}  // namespace percept::cuda
