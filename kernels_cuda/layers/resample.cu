// Separable resampling on CUDA. A thread makes a group of channels of a few pixels, one below the
// other. A group is eight channels, in vectors, where both maps are channels-last and aligned, and
// else two. It loads a square of taps at once, sums each of its rows, and keeps those sums for as
// long as the next pixels have the same rows, as they do in upsampling.
#include "kernels_common/layers/resample.h"

#include <algorithm>
#include <stdexcept>

#include "dispatch/arithmetic.h"
#include "kernels_cuda/layers/rounding.cuh"
#include "kernels_cuda/ptx.cuh"
#include "kernels_cuda/runtime.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda {
namespace {

using dispatch::ceil_div;
using dispatch::DType;
using dispatch::resample_stub;
using dispatch::ResampleArgs;

constexpr int kThreads = 128;
constexpr int kWide = 8, kNarrow = 2;  // the channels of a group

// Threads take more rows only while there are enough of them to fill a large GPU.
constexpr int kEnoughThreads = 150'000, kMostRows = 16;

struct Params : ResampleArgs {
  // The groups vary fastest if the out is channels-last, and else slowest; the other count is 1.
  Extent inner_groups, width, bands, outer_groups;
  unsigned threads;
  int band;  // the rows of a thread
};

struct Tap {
  int index;  // or -1, to skip it
  float weight;
};

__device__ __forceinline__ Tap tap_of(const ResampleArgs::Table& table, int place, int tap,
                                      int size) {
  if (tap >= table.taps) return {-1, 0};
  const std::int64_t at = std::int64_t{place} * table.taps + tap;
  const Tap found{table.indices[at], table.weights[at]};
  return is_within(found.index, size) ? found : Tap{-1, 0};
}

// Of a group, the first `count` channels exist. A wide one is whole.
template <class T, int Group>
__device__ __forceinline__ Vector<T, Group> read_group(const T* first, std::int64_t stride,
                                                       int count, bool valid) {
  Vector<T, Group> group;
  if constexpr (Group == kWide) {
#pragma unroll
    for (int k = 0; k < Group; k += kPerVector<T>)
      reinterpret_cast<Vector<T>&>(group[k]) = load_vector<T>(first + k, valid);
  } else {
#pragma unroll
    for (int k = 0; k < Group; ++k) group[k] = valid && k < count ? first[k * stride] : T(0.0F);
  }
  return group;
}

template <class T, int Group>
__device__ __forceinline__ void write_group(T* first, std::int64_t stride, int count,
                                            const float (&sums)[Group]) {
  if constexpr (Group == kWide) {
#pragma unroll
    for (int k = 0; k < Group; k += kPerVector<T>) store_global(first + k, rounded<T>(sums + k));
  } else {
#pragma unroll
    for (int k = 0; k < Group; ++k) {
      if (k < count) first[k * stride] = T(sums[k]);
    }
  }
}

// The weighted sum along each row of a square of taps.
template <class T, int Group, int Side>
__device__ __forceinline__ void sum_rows(const dispatch::View<4>& input, const T* plane, int count,
                                         const Tap (&rows)[Side], const Tap (&columns)[Side],
                                         float (&sums)[Side][Group]) {
  Vector<T, Group> groups[Side][Side];
#pragma unroll
  for (int i = 0; i < Side * Side; ++i) {
    const int row = rows[i / Side].index, column = columns[i % Side].index;
    const unsigned offset = row * static_cast<unsigned>(input.stride[2]) +
                            column * static_cast<unsigned>(input.stride[3]);
    groups[i / Side][i % Side] =
        read_group<T, Group>(plane + offset, input.stride[1], count, (row | column) >= 0);
  }
#pragma unroll
  for (int i = 0; i < Side * Group; ++i) {
    float sum = 0;
#pragma unroll
    for (int j = 0; j < Side; ++j)
      sum = fmaf(columns[j].weight, static_cast<float>(groups[i / Group][j][i % Group]), sum);
    sums[i / Group][i % Group] = sum;
  }
}

template <class T, int Group, int Side>
__global__ void __launch_bounds__(kThreads) resample_kernel(const __grid_constant__ Params p) {
  griddepcontrol_launch_dependents();
  unsigned image = blockIdx.x * kThreads + threadIdx.x;
  if (image >= p.threads) return;
  const int inner_group = p.inner_groups.peel(image);
  const int x = p.width.peel(image), first_y = p.bands.peel(image) * p.band;
  const int last_y = first_y + min(p.band, static_cast<int>(p.out.size[2]) - first_y);
  const int channel = (inner_group + p.outer_groups.peel(image)) * Group;
  const int count = static_cast<int>(p.out.size[1]) - channel;
  const auto offset_in = [&](const dispatch::View<4>& map) {
    return image * map.stride[0] + channel * map.stride[1];
  };
  const T* plane = static_cast<const T*>(p.input.data) + offset_in(p.input);
  griddepcontrol_wait();

  // Larger squares pool, so their rows change at every pixel, and their sums would take registers.
  const bool may_keep = Side == 2 && max(p.rows.taps, p.columns.taps) <= Side;
  std::int64_t offset = offset_in(p.out) + first_y * p.out.stride[2] + x * p.out.stride[3];
  Tap rows[Side], columns[Side];
  float row_sums[Side][Group] = {};
#pragma unroll
  for (Tap& row : rows) row.index = -1;
#pragma unroll 1
  for (int y = first_y; y < last_y; ++y, offset += p.out.stride[2]) {
    float sums[Group] = {};
#pragma unroll 1
    for (int top = 0; top < p.rows.taps; top += Side) {
#pragma unroll 1
      for (int left = 0; left < p.columns.taps; left += Side) {
        bool are_kept = may_keep;
#pragma unroll
        for (int i = 0; i < Side; ++i) {
          const Tap row = tap_of(p.rows, y, top + i, static_cast<int>(p.input.size[2]));
          are_kept &= row.index == rows[i].index, rows[i] = row;
          if (y == first_y || !may_keep)
            columns[i] = tap_of(p.columns, x, left + i, static_cast<int>(p.input.size[3]));
        }
        if (!are_kept) sum_rows(p.input, plane, count, rows, columns, row_sums);
#pragma unroll
        for (int i = 0; i < Side * Group; ++i)
          sums[i % Group] =
              fmaf(rows[i / Group].weight, row_sums[i / Group][i % Group], sums[i % Group]);
      }
    }
    const auto write_as = [&](auto type) {
      write_group(static_cast<decltype(type)*>(p.out.data) + offset, p.out.stride[1], count, sums);
    };
    p.out.dtype == DType::kFloat16   ? write_as(__half{})
    : p.out.dtype == DType::kFloat32 ? write_as(float{})
                                     : write_as(__nv_bfloat16{});
  }
}

template <class T, int Group>
void resample_as(const ResampleArgs& args, dispatch::Context& context) {
  const auto &size = args.out.size, &stride = args.out.stride;
  const std::int64_t groups = ceil_div(size[1], Group);
  const std::int64_t across = size[0] * groups * size[3];
  const auto band =
      static_cast<int>(std::clamp<std::int64_t>(across * size[2] / kEnoughThreads, 1, kMostRows));
  const std::int64_t bands = ceil_div(size[2], band), threads = across * bands;
  const std::int64_t reach = (args.input.size[2] - 1) * args.input.stride[2] +
                             (args.input.size[3] - 1) * args.input.stride[3];
  if (std::max(threads, reach) >= INT32_MAX) {
    throw std::invalid_argument(
        "_resample: on CUDA the out, and an image of the input, must span fewer than 2^31 "
        "elements");
  }
  const bool is_inner = stride[1] <= stride[3];
  const Params params{args,  is_inner ? groups : 1, size[3],
                      bands, is_inner ? 1 : groups, static_cast<unsigned>(threads),
                      band};
  const bool is_threes = std::max(args.rows.taps, args.columns.taps) % 3 == 0;
  launch(context, is_threes ? resample_kernel<T, Group, 3> : resample_kernel<T, Group, 2>,
         Grid{ceil_div(threads, kThreads), kThreads}.early(), params);
}

void resample(const ResampleArgs& args, dispatch::Context& context) {
  const bool is_wide =
      has_vectors_along(args.input, 1, kWide) && has_vectors_along(args.out, 1, kWide);
  with_stored(args.input.dtype, [&]<class T>(T) {
    if constexpr (!std::is_same_v<T, double>)
      is_wide ? resample_as<T, kWide>(args, context) : resample_as<T, kNarrow>(args, context);
  });
}

}  // namespace

PERCEPT_REGISTER_CUDA(resample_stub, resample);

}  // namespace percept::cuda
