// The pillar stages on the CPU. Both results are mostly zeros, and their time is that of writing
// them.
#include "kernels_common/lidar/pillars.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "kernels_cpu/storage.h"
#include "kernels_cpu/streaming.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {
namespace {

using dispatch::ceil_div;
using dispatch::pillar_features_stub;
using dispatch::scatter_stub;

template <class Real>
void decorate(const dispatch::PillarFeaturesArgs& args, std::int64_t pillar) {
  const std::int64_t features = args.voxels.size[2], width = args.out.size[2];
  const int count = args.count(pillar);
  const Real* point = args.voxels.at<Real>(pillar);
  Real* out = args.out.at<Real>(pillar);
  constexpr int kSums = dispatch::PillarFeaturesArgs::kPartialSums;
  dispatch::Landmark<Real> mean[3] = {}, centre[3] = {};
  for (int axis = 0; axis < 3 && count > 0; ++axis) {
    Real sums[kSums] = {};
    for (int first = 0; first < count; first += kSums) {
      unroll<kSums>([&](int i) {  // past the last point, the first adds 0
        sums[i] += point[(first + i < count ? first + i : 0) * features + axis] - point[axis];
      });
    }
    const Real sum =
        ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
    mean[axis] = {point[axis], sum / Real(count)}, centre[axis] = args.centre<Real>(pillar, axis);
  }
  for (int i = 0; i < count; ++i, point += features, out += width) {
    for (std::int64_t f = 3; f < features; ++f) out[f] = point[f];
    for (int axis = 0; axis < 3; ++axis) {
      const Real offset = centre[axis].offset_of(point[axis]);
      out[axis] = axis < args.relative_axes ? offset : point[axis];
      out[features + axis] = mean[axis].offset_of(point[axis]);
      if (features + 3 + axis < width) out[features + 3 + axis] = offset;
    }
  }
  std::fill_n(out, (args.out.size[1] - count) * width, Real(0));
}

void pillar_features(const dispatch::PillarFeaturesArgs& args, dispatch::Context& context) {
  with_real(args.out.dtype, [&]<class Real>(Real) {
    Tasks(context, args.out.size[0], args.out.stride[0]).run([&](std::int64_t pillar, int) {
      decorate<Real>(args, pillar);
    });
  });
}

constexpr std::int64_t kStretch = 1024;
constexpr std::int64_t kCachedBytes = 16 << 20;  // a larger canvas is streamed past the cache

// A task: consecutive cells of one item, and the pillars in them. Its channels pass through
// `packed`, a cache line per pillar at a time. In place, rows of 64 channels would crowd into a
// quarter of the L1 cache's sets.
template <class Bits>
class Stretch {
 public:
  static constexpr std::int64_t kGroup = kCacheLine / sizeof(Bits);

  Stretch(const dispatch::ScatterArgs& args, const int* owners, std::int64_t item,
          std::int64_t first)
      : args_(args),
        start_(args.canvas.at<Bits>(item, 0, first)),
        length_(std::min(kStretch, args.cells() - first)) {
    owners += item * args.cells() + first;
    int count = 0;
    for (int cell = 0; cell < length_; ++cell) {
      cells_[count] = cell, rows_[count] = owners[cell];
      count += owners[cell] >= 0;
    }
    count_ = count;
  }

  // One channel is put together in the L1 cache. The empty cells are the same in every channel.
  void write_canvas(Bits* packed) const {
    const bool streams = args_.canvas.numel() * std::int64_t{sizeof(Bits)} > kCachedBytes;
    alignas(kCacheLine) Bits staged[kStretch] = {};
    for_each_group([&](std::int64_t first, auto channels) {
      for (int i = 0; i < count_; ++i) {
        std::memcpy(packed + i * kGroup, features(i) + first, channels * sizeof(Bits));
        __builtin_prefetch(features(i) + first + kGroup, 0, 2);
      }
      for (std::int64_t c = 0; c < channels; ++c) {
        for (int i = 0; i < count_; ++i) staged[cells_[i]] = packed[i * kGroup + c];
        streams ? stream_bytes(plane(first + c), staged, length_ * sizeof(Bits))
                : void(std::copy_n(staged, length_, plane(first + c)));
      }
    });
    finish_streaming();
  }

  void read_canvas(Bits* packed) const {
    for_each_group([&](std::int64_t first, auto channels) {
      for (std::int64_t c = 0; c < channels; ++c) {
        const Bits *from = plane(first + c), *next = plane(first + c + 1);
        for (int i = 0; i < count_; ++i) {
          packed[i * kGroup + c] = from[cells_[i]];
          __builtin_prefetch(next + cells_[i], 0, 2);
        }
      }
      for (int i = 0; i < count_; ++i)
        std::memcpy(features(i) + first, packed + i * kGroup, channels * sizeof(Bits));
    });
  }

 private:
  // Calls body(first, channels), with a constant for a whole group so that its copies are inline.
  template <class Body>
  void for_each_group(const Body& body) const {
    const std::int64_t channels = args_.canvas.size[1], whole = channels / kGroup * kGroup;
    for (std::int64_t first = 0; first < whole; first += kGroup)
      body(first, std::integral_constant<std::int64_t, kGroup>{});
    if (whole < channels) body(whole, channels - whole);
  }

  Bits* features(int pillar) const { return args_.features.at<Bits>(rows_[pillar]); }
  Bits* plane(std::int64_t channel) const { return start_ + channel * args_.cells(); }

  const dispatch::ScatterArgs& args_;
  Bits* start_;
  std::int64_t length_, count_;  // of cells and of pillars
  int cells_[kStretch], rows_[kStretch];
};

void scatter(const dispatch::ScatterArgs& args, dispatch::Context& context) {
  const std::int64_t batch = args.canvas.size[0], stretches = ceil_div(args.cells(), kStretch);
  int* owners = context.scratch<int>(batch * args.cells());
  std::fill_n(owners, batch * args.cells(), -1);
  for (int row = 0; row < args.features.size[0]; ++row) {
    if (const std::int64_t cell = args.cell_of(row); cell >= 0) owners[cell] = row;
  }
  args.with_bits([&]<class Bits>(Bits) {
    if (args.backward) std::fill_n(args.features.at<Bits>(), args.features.numel(), 0);
    const std::int64_t length = std::min(kStretch, args.cells());
    Tasks tasks(context, batch * stretches, length * args.canvas.size[1]);
    const auto packed = tasks.scratch<Bits>(length * Stretch<Bits>::kGroup);
    tasks.run([&](std::int64_t task, int worker) {
      const Stretch<Bits> stretch(args, owners, task / stretches, task % stretches * kStretch);
      args.backward ? stretch.read_canvas(packed[worker]) : stretch.write_canvas(packed[worker]);
    });
  });
}

}  // namespace

PERCEPT_REGISTER_CPU(pillar_features_stub, pillar_features);
PERCEPT_REGISTER_CPU(scatter_stub, scatter);

}  // namespace percept::cpu
