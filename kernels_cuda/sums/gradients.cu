// Clears the accumulators of a call, and turns their sums into gradients of the caller's type and
// layout. A block converts a square of pixels by channels, through shared memory if it must be
// transposed.
#include "kernels_cuda/sums/gradients.cuh"

#include <algorithm>

#include "kernels_cuda/layout/pixels.cuh"
#include "kernels_cuda/runtime.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda {
namespace {

using dispatch::ceil_div;
using dispatch::View;

constexpr int kThreads = 256;

// A run is one vector of float32 sums, and a side of the square is a cache line of halves.
constexpr int kSide = 64, kRun = 4;
constexpr int kRunsAcross = kSide / kRun, kPixelsAtOnce = kThreads / kRunsAcross;

struct FinishParams {
  Gradients::Entry entries[Gradients::kMost];
  Extent pixel_blocks[Gradients::kMost], channel_blocks;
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
__global__ void __launch_bounds__(kThreads) finish_kernel(const __grid_constant__ FinishParams p) {
  using Real = RealOf<T>;
  unsigned batch = blockIdx.x;
  int entry = 0;
  while (batch >= p.blocks[entry]) batch -= p.blocks[entry++];
  const auto& [from, target] = p.entries[entry];
  const int first_channel = p.channel_blocks.peel(batch) * kSide;
  const std::int64_t first_pixel = std::int64_t{p.pixel_blocks[entry].peel(batch)} * kSide;
  const std::int64_t plane = target.size[2] * target.size[3];
  const int pixels = static_cast<int>(min(plane - first_pixel, std::int64_t{kSide}));
  const int channels = static_cast<int>(target.size[1]) - first_channel;
  const int column = threadIdx.x % kRunsAcross * kRun, row = threadIdx.x / kRunsAcross;
  const double quantum = from.bound.is_fixed_point() ? from.bound.quantum(batch) * from.scale : 1;

  Vector<Real, kRun> runs[kSide / kPixelsAtOnce];
  const std::int64_t first = (batch * plane + first_pixel) * from.channels + first_channel + column;
#pragma unroll
  for (int i = 0; i < kSide / kPixelsAtOnce; ++i) {
    const int pixel = row + i * kPixelsAtOnce;
    runs[i] = read_sums<Real>(from, first + pixel * from.channels,
                              pixel < pixels ? channels - column : 0, quantum);
  }

  // Transposed, a run is of pixels, and a row is a channel.
  const bool channels_last = target.stride[1] == 1;
  if (!channels_last) {
    auto* square = reinterpret_cast<Real(*)[kSide + 1]>(shared_memory());
#pragma unroll
    for (int n = 0; n < kSide / kPixelsAtOnce * kRun; ++n) {
      square[column + n % kRun][row + n / kRun * kPixelsAtOnce] = runs[n / kRun][n % kRun];
    }
    __syncthreads();
#pragma unroll
    for (int n = 0; n < kSide / kPixelsAtOnce * kRun; ++n) {
      runs[n / kRun][n % kRun] = square[row + n / kRun * kPixelsAtOnce][column + n % kRun];
    }
  }
  const std::int64_t pitch = channels_last ? target.stride[3] : plane;
  const int rows = channels_last ? pixels : channels;
  const int count = (channels_last ? channels : pixels) - column;
  T* out = target.at<T>(batch, first_channel) + first_pixel * (channels_last ? pitch : 1) + column;
  const bool whole =
      pitch % kRun == 0 && reinterpret_cast<std::uintptr_t>(out) % (kRun * sizeof(T)) == 0;
#pragma unroll
  for (int i = 0; i < kSide / kPixelsAtOnce; ++i) {
    if (row + i * kPixelsAtOnce >= rows || count <= 0) break;
    T* place = out + (row + i * kPixelsAtOnce) * pitch;
    const Vector<T, kRun> run{{T(runs[i][0]), T(runs[i][1]), T(runs[i][2]), T(runs[i][3])}};
    if constexpr (sizeof run <= kVectorBytes) {
      if (whole) {
        store_global(place, run);
        continue;
      }
    }
#pragma unroll
    for (int k = 0; k < kRun; ++k) {
      if (k < count) place[k] = run[k];
    }
  }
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
  FinishParams params{{}, {}, ceil_div(model_.size[1], kSide), {}};
  std::int64_t total = 0;
  for (int i = 0; i < count_; ++i) {
    const auto& [from, target] = params.entries[i] = entries_[i];
    if (from.sums == target.data) continue;
    params.pixel_blocks[i] = ceil_div(target.size[2] * target.size[3], kSide);
    const std::int64_t blocks = target.size[0] * params.pixel_blocks[i] * params.channel_blocks;
    params.blocks[i] = static_cast<unsigned>(blocks);
    total += blocks;
  }
  with_stored(model_.dtype, [&]<class T>(T) {
    launch(context, finish_kernel<T>, {total, kThreads, kSide * (kSide + 1) * sizeof(RealOf<T>)},
           params);
  });
}

}  // namespace percept::cuda
