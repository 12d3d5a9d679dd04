// Clears the accumulators of a call, and turns their sums into gradients of the caller's type and
// layout.
#include "kernels_cuda/sums/gradients.cuh"

#include <algorithm>

#include "kernels_cuda/layout/pixels.cuh"
#include "kernels_cuda/layout/square.cuh"
#include "kernels_cuda/runtime.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda {
namespace {

using dispatch::View;
using square::kRun;

struct FinishParams {
  Accumulator sources[Gradients::kMost];
  square::Target targets[Gradients::kMost];
  unsigned blocks[Gradients::kMost];
};

template <class Real>
__device__ __forceinline__ Vector<Real, kRun> read_sums(const Accumulator& from, std::int64_t index,
                                                        int count, double quantum) {
  constexpr bool kWhole = sizeof(Real) * kRun == kVectorBytes;  // by the padding
  if (kWhole && !from.bound.is_fixed_point()) {
    return load_vector<Real, kRun>(static_cast<const Real*>(from.sums) + index, count > 0);
  }
  Vector<Real, kRun> run = {};
#pragma unroll
  for (int k = 0; k < kRun; ++k) {
    if (k >= count) break;
    run[k] = from.bound.is_fixed_point()
                 ? Real(quantum * static_cast<const long long*>(from.sums)[index + k])
                 : static_cast<const Real*>(from.sums)[index + k];
  }
  return run;
}

template <class T>
__global__ void __launch_bounds__(square::kThreads)
    finish_kernel(const __grid_constant__ FinishParams p) {
  unsigned block = blockIdx.x;
  int entry = 0;
  while (block >= p.blocks[entry]) block -= p.blocks[entry++];
  const Accumulator& from = p.sources[entry];
  square::write<T>(
      p.targets[entry], block, [&](unsigned image, unsigned pixel, int channel, int count) {
        const double quantum =
            from.bound.is_fixed_point() ? from.bound.quantum(image) * from.scale : 1;
        return read_sums<RealOf<T>>(from, from.pixel(image, pixel) + channel, count, quantum);
      });
}

}  // namespace

Gradients::Gradients(const View<4>& model) : model_(model) {}

void Gradients::include(const View<4>& target, double scale, SumBound bound) {
  const int channels = vectors_per_pixel(model_) * (kVectorBytes / element_size(model_.dtype));
  entries_[count_++] = {{nullptr, static_cast<int>(target.size[2]),
                         static_cast<int>(target.size[3]), channels, bound, scale},
                        target};
}

void Gradients::start(dispatch::Context& context) {
  std::int64_t offsets[kMost], total = 0;
  for (int i = 0; i < count_; ++i) {
    auto& [from, target] = entries_[i];
    const int sum_bytes = from.bound.is_fixed_point() ? 8 : std::max(element_size(target.dtype), 4);
    const std::int64_t bytes =
        target.size[0] * from.height * from.width * from.channels * sum_bytes;
    const bool in_place = !from.bound.is_fixed_point() && sum_bytes == element_size(target.dtype) &&
                          target.stride[1] == 1 && from.channels == target.size[1] &&
                          target.stride[0] == target.size[2] * target.size[3] * from.channels;
    if (target && in_place) fill_bytes(context, from.sums = target.data, 0, bytes);
    offsets[i] = total;
    if (target && !in_place) total += dispatch::round_up(bytes, 256);
  }
  if (total == 0) return;
  char* scratch = context.scratch<char>(total);
  fill_bytes(context, scratch, 0, total);
  for (int i = 0; i < count_; ++i) {
    auto& [from, target] = entries_[i];
    if (target && from.sums == nullptr) from.sums = scratch + offsets[i];
  }
}

void Gradients::finish(const dispatch::Context& context) const {
  FinishParams params{};
  std::int64_t total = 0;
  for (int i = 0; i < count_; ++i) {
    const auto& [from, target] = entries_[i];
    if (from.sums == target.data) continue;
    params.sources[i] = from, params.targets[i] = square::Target(target);
    params.blocks[i] = static_cast<unsigned>(params.targets[i].blocks());
    total += params.targets[i].blocks();
  }
  with_stored(model_.dtype, [&]<class T>(T) {
    launch(context, finish_kernel<T>, square::grid<T>(total), params);
  });
}

}  // namespace percept::cuda
