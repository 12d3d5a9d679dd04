// The pillar stages on the CPU. Both results are mostly zeros, and their time is that of writing
// them.
#include "dispatch/stubs/lidar/pillars.h"

#include <algorithm>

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
  double mean[3] = {}, centre[3];
  for (int i = 0; i < count; ++i) {
    for (int axis = 0; axis < 3; ++axis) mean[axis] += point[i * features + axis];
  }
  for (int axis = 0; axis < 3; ++axis)
    mean[axis] /= std::max(count, 1), centre[axis] = args.centre(pillar, axis);
  for (int i = 0; i < count; ++i, point += features, out += width) {
    for (std::int64_t f = 3; f < features; ++f) out[f] = point[f];
    for (int axis = 0; axis < 3; ++axis) {
      out[axis] = point[axis];
      out[features + axis] = static_cast<Real>(point[axis] - mean[axis]);
      out[features + 3 + axis] = static_cast<Real>(point[axis] - centre[axis]);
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

// A task is a stretch of cells. One channel of it is put together in the L1 cache, where a line of
// each of its pillars stays too. The empty cells are the same in every channel.
constexpr std::int64_t kStretch = 2048;
constexpr std::int64_t kCachedBytes = 16 << 20;  // a larger canvas is streamed past the cache

template <class Bits>
void move_stretch(const dispatch::ScatterArgs& args, const int* owners, std::int64_t item,
                  std::int64_t first) {
  struct Pillar {
    std::int64_t cell;
    Bits* features;
  } pillars[kStretch];
  const std::int64_t cells = std::min(kStretch, args.cells() - first),
                     channels = args.canvas.size[1];
  int count = 0;
  for (std::int64_t cell = 0; cell < cells; ++cell) {
    const int owner = owners[item * args.cells() + first + cell];
    pillars[count] = {cell, args.features.at<Bits>(std::max(owner, 0))};
    count += owner >= 0;
  }
  const bool streams = args.canvas.numel() * std::int64_t{sizeof(Bits)} > kCachedBytes;
  Bits staged[kStretch] = {};
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    Bits* plane = args.canvas.at<Bits>(item, channel, first);
    if (args.backward) {
      for (int i = 0; i < count; ++i) pillars[i].features[channel] = plane[pillars[i].cell];
      continue;
    }
    for (int i = 0; i < count; ++i) staged[pillars[i].cell] = pillars[i].features[channel];
    streams ? stream_bytes(plane, staged, cells * sizeof(Bits))
            : void(std::copy_n(staged, cells, plane));
  }
  finish_streaming();
}

void scatter(const dispatch::ScatterArgs& args, dispatch::Context& context) {
  const std::int64_t batch = args.canvas.size[0], stretches = ceil_div(args.cells(), kStretch);
  int* owners = context.scratch<int>(batch * args.cells());
  std::fill_n(owners, batch * args.cells(), -1);
  for (int row = 0; row < args.features.size[0]; ++row) {
    if (const std::int64_t cell = args.cell_of(row); cell >= 0) owners[cell] = row;
  }
  args.with_bits([&]<class Bits>(Bits) {
    if (args.backward) std::fill_n(args.features.at<Bits>(), args.features.numel(), 0);
    Tasks(context, batch * stretches, std::min(kStretch, args.cells()) * args.canvas.size[1])
        .run([&](std::int64_t task, int) {
          move_stretch<Bits>(args, owners, task / stretches, task % stretches * kStretch);
        });
  });
}

}  // namespace

PERCEPT_REGISTER_CPU(pillar_features_stub, pillar_features);
PERCEPT_REGISTER_CPU(scatter_stub, scatter);

}  // namespace percept::cpu
