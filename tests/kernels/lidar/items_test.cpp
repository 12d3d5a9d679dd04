// The stages with independent items, on scenes whose answers can be read off.
#include <gtest/gtest.h>
#include <percept/ops/lidar.h>

#include <cmath>

#include "tests/support/array.h"
#include "tests/support/buffer.h"

namespace percept::test {
namespace {

using ops::contiguous;
using Floats = std::vector<float>;
using Integers = std::vector<std::int32_t>;

TEST(Lidar, SweepsAndCells) {
  constexpr std::int64_t kSweeps = 19;  // more than one launch takes
  Floats matrices, times, expected;
  Integers expected_cells;
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    const auto shift = static_cast<float>(sweep);
    matrices.insert(matrices.end(), {0, -1, 0, shift, 1, 0, 0, 0, 0, 0, 1, 0});
    times.push_back(shift / 2);
    expected.insert(expected.end(), {shift - 2, 1, 3, shift / 2});
    const bool is_inside = sweep >= 2 && sweep < 10;
    expected_cells.insert(expected_cells.end(), {is_inside ? 1 : -1, is_inside ? 0 : -1,
                                                 is_inside ? (sweep - 2) / 2 : -1});
  }
  const Buffer<float> point(Floats{1, 2, 3}), poses(matrices), lags(times), merged(4 * kSweeps);
  const Buffer<std::int32_t> cells(3 * kSweeps);
  const auto points = contiguous(merged.data(), {kSweeps, 4});
  TestContext context;
  ops::merge_sweeps::run(context, std::vector(kSweeps, contiguous(point.data(), {1, 3})),
                         contiguous(poses.data(), {kSweeps, 3, 4}),
                         contiguous(lags.data(), {kSweeps}), points);
  ops::point_cells::run(context, points, contiguous(cells.data(), {kSweeps, 3}),
                        {{2, 2, 2}, {0, 0, 0, 8, 8, 8}});
  EXPECT_EQ(merged.read(), expected);
  EXPECT_EQ(cells.read(), expected_cells);
}

TEST(Lidar, Solids) {
  const Buffer<float> boxes(Floats{0, 0, 0, 4, 2, 2, 0, 1, 0, 1, 2, 2, 2, 0, 9, 9, 9, 1, 1, 1, 1});
  const Buffer<float> points(Floats{1, 0, 0.5F, 1, 0, 1.5F, 9, 9, 9, 0, 5, 0}), iou(9);
  const Buffer<std::int32_t> owners(4);
  const auto rows = contiguous(boxes.data(), {3, 7});
  TestContext context;
  ops::box_iou_3d::run(context, rows, rows, contiguous(iou.data(), {3, 3}));
  ops::points_in_boxes::run(context, contiguous(points.data(), {1, 4, 3}),
                            contiguous(boxes.data(), {1, 3, 7}), contiguous(owners.data(), {1, 4}));
  EXPECT_EQ(iou.read(), (Floats{1, 0.2F, 0, 0.2F, 1, 0, 0, 0, 1}));
  EXPECT_EQ(owners.read(), (Integers{0, 1, 2, -1}));
}

// Of four cells in a row, the second has too low a score for its distance, and the last is too far.
TEST(Lidar, Gates) {
  const Buffer<float> logits(Floats{1, 1, -3, 5, 0, -1, 3, 4}), halves(Floats(12, 0.5F)), boxes(21),
      scores(3);
  const Buffer<std::int64_t> labels(3);
  const auto head = [&](std::int64_t channels) {
    return contiguous(halves.data(), {1, channels, 1, 4});
  };
  const double thresholds[] = {0.5, 0.5, 0.9, 0.9}, ends[] = {1, 3}, norms[] = {0.7, 0.7};
  TestContext context;
  ops::decode_centers::run(
      context, {contiguous(logits.data(), {1, 2, 1, 4}), head(2), head(1), head(3), head(2)},
      {contiguous(boxes.data(), {1, 3, 7}), contiguous(scores.data(), {1, 3}),
       contiguous(labels.data(), {1, 3})},
      {.cell_size = {1, 1},
       .origin = {0, 0},
       .top_k = 3,
       .one_class = true,
       .score_thresholds = thresholds,
       .distance_bins = ends,
       .yaw_norm_thresholds = norms});
  EXPECT_EQ(labels.read(), (std::vector<std::int64_t>{1, 0, -1}));
  const Floats found = boxes.read();
  EXPECT_EQ((Floats{found[0], found[7], found[14]}), (Floats{2.5F, 0.5F, 0}));
}

}  // namespace
}  // namespace percept::test
