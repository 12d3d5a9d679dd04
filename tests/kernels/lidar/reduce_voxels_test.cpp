// Dynamic voxels against a map from rows to their points, and batches against their clouds.
#include <gtest/gtest.h>
#include <percept/ops/lidar.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "tests/support/buffer.h"

namespace percept::test {
namespace {

namespace op = ops::reduce_voxels;
using op::Reduction;
using ops::contiguous;
using std::int64_t;

// Coordinates are multiples of `unit`, from -1 to under `side` of them.
template <class Real, class Int>
void check_reduction(Reduction reduction, int64_t count, int64_t channels, int64_t columns,
                     int side, Int unit, bool padded) {
  auto features = uniform<Real>(count * channels, 1, 0, 40);
  for (Real& value : features) value = 200'000 + std::floor(value) / 8;  // far out, with ties
  auto coords = uniform<Int>(count * columns, 2, 0, side + 1);
  for (Int& value : coords) value = (value - 1) * unit;
  std::map<std::vector<Int>, std::vector<int64_t>> members;
  for (int64_t point = 0; point < count; ++point) {
    const std::vector row(coords.begin() + point * columns, coords.begin() + (point + 1) * columns);
    if (std::ranges::min(row) >= 0) members[row].push_back(point);
  }

  const int64_t rows = padded ? count : std::ssize(members);
  const auto grad = uniform<Real>(rows * channels, 3);
  std::vector<Real> reduced(grad.size()), grad_features(features.size());
  std::vector<Int> cells(rows * columns, -1);
  std::vector<int64_t> voxels(count, -1);
  for (int64_t voxel = 0; const auto& [row, points] : members) {
    std::ranges::copy(row, cells.begin() + voxel * columns);
    for (int64_t c = 0; c < channels; ++c) {
      const auto feature = [&](int64_t point) { return features[point * channels + c]; };
      const int64_t best = *std::ranges::max_element(points, {}, feature);
      const double divisor = reduction == Reduction::kMean ? static_cast<double>(points.size()) : 1;
      double sum = 0;
      for (const int64_t point : points) {
        if (reduction == Reduction::kMax && point != best) continue;
        sum += feature(point);
        grad_features[point * channels + c] =
            static_cast<Real>(grad[voxel * channels + c] / divisor);
      }
      reduced[voxel * channels + c] = static_cast<Real>(sum / divisor);
    }
    for (const int64_t point : points) voxels[point] = voxel;
    ++voxel;
  }

  const Buffer<Real> in(features), incoming(grad), out(rows * channels), back(count * channels);
  const Buffer<Int> given(coords), found(rows * columns);
  const Buffer<int64_t> owners(count);
  const auto values = contiguous(in.data(), {count, channels});
  const auto keys = contiguous(given.data(), {count, columns});
  const op::Results results{contiguous(out.data(), {rows, channels}),
                            contiguous(found.data(), {rows, columns}),
                            contiguous(owners.data(), {count})};
  TestContext context;
  if (padded) {
    op::run(context, values, keys, results, {reduction});
  } else {
    op::run(context, values, keys, [&](int64_t) { return results; }, {reduction});
  }
  EXPECT_STREQ(context.served_by, expected_kernel());
  op::backward(context, contiguous(incoming.data(), {rows, channels}), values, results.voxels,
               contiguous(back.data(), {count, channels}), {reduction});
  EXPECT_EQ(out.read(), reduced);
  EXPECT_EQ(found.read(), cells);
  EXPECT_EQ(owners.read(), voxels);
  EXPECT_EQ(back.read(), grad_features);
}

TEST(Lidar, ReduceVoxels) {
  for (const Reduction reduction : {Reduction::kMean, Reduction::kMax, Reduction::kSum}) {
    for (const bool padded : {false, true}) {
      check_reduction<float, int>(reduction, 1, 1, 1, 99, 1, padded);
      check_reduction<float, int>(reduction, 50, 2, 2, 0, 1, padded);  // no voxel
      check_reduction<float, int>(reduction, 4096, 5, 3, 8, 1, padded);
      check_reduction<float, int>(reduction, 999, 8, 4, 3, 700, padded);  // whole vectors
      check_reduction<double, int>(reduction, 999, 2, 2, 1, 1, padded);   // one voxel, at 0
      check_reduction<float, int>(reduction, 9001, 3, 2, 127, (1 << 24) + 1, padded);
      check_reduction<double, int64_t>(reduction, 700, 33, 5, 3, (int64_t{1} << 61) + 513, padded);
    }
  }
  // Two tiles for each of a GPU's blocks.
  check_reduction<float, int>(Reduction::kMean, 600'001, 1, 1, 600, 1, false);
}

TEST(Lidar, VoxelizeBatch) {
  // The first cloud has one voxel too many, and the second no point.
  const Buffer<float> first({2.5, 0.5, 0.5, 0.5, 1.5, 0.5, 2.75, 0.5, 0.5, 1.5, 1.5, 0.5}),
      last({9, 9, 9, 1.5, 0.5, 0.5});
  const ops::View<2> clouds[] = {contiguous(first.data(), {4, 3}), contiguous(first.data(), {0, 3}),
                                 contiguous(last.data(), {2, 3})};
  const ops::voxelize::Params params{{{1, 1, 1}, {0, 0, 0, 3, 2, 1}}, 1, 2};
  std::optional<Buffer<float>> voxels;
  std::optional<Buffer<int>> coords, counts;
  const auto allocate = [&](int64_t rows) -> ops::voxelize::Results {
    return {contiguous(voxels.emplace(rows * 3).data(), {rows, 1, 3}),
            contiguous(coords.emplace(rows * 4).data(), {rows, 4}),
            contiguous(counts.emplace(rows).data(), {rows})};
  };
  TestContext context;
  ops::voxelize_batch::run(context, clouds, allocate, params);
  EXPECT_EQ(voxels->read(), (std::vector<float>{2.5, 0.5, 0.5, 0.5, 1.5, 0.5, 1.5, 0.5, 0.5}));
  EXPECT_EQ(coords->read(), (std::vector{0, 0, 0, 2, 0, 0, 1, 0, 2, 0, 0, 1}));
  EXPECT_EQ(counts->read(), (std::vector{1, 1, 1}));

  ops::voxelize_batch::run(context, clouds, allocate(6), params);
  EXPECT_EQ(voxels->read(), (std::vector<float>{2.5, 0.5, 0.5, 0.5, 1.5, 0.5, 0, 0, 0,  //
                                                0, 0, 0, 1.5, 0.5, 0.5, 0, 0, 0}));
  EXPECT_EQ(coords->read(), (std::vector{0, 0,  0,  2,  0, 0, 1, 0, 1, -1, -1, -1,  //
                                         1, -1, -1, -1, 2, 0, 0, 1, 2, -1, -1, -1}));
  EXPECT_EQ(counts->read(), (std::vector{1, 1, 0, 0, 1, 0}));
}

}  // namespace
}  // namespace percept::test
