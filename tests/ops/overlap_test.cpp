// No operator writes over an input, or over another of its results.
#include <gmock/gmock.h>
#include <percept/ops/cost_volume.h>
#include <percept/ops/deformable.h>
#include <percept/ops/lidar.h>
#include <percept/ops/norm.h>
#include <percept/ops/rig.h>
#include <percept/ops/sampling.h>
#include <percept/ops/stereo.h>
#include <percept/ops/warp.h>

#include "tests/support/buffer.h"

namespace percept::test {
namespace {

using namespace ops;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

// Hands out views of zeros, each in a slot of its own. Only the one numbered `moved` is not: it
// begins inside the one numbered `onto`.
class Arguments {
 public:
  explicit Arguments(int moved = -1, int onto = -1) : moved_(moved), onto_(onto) {}

  template <class T = float, std::size_t Rank>
  auto in(const std::int64_t (&shape)[Rank]) {
    const std::int64_t slot = count++ == moved_ ? onto_ * kSlot + 1 : (count - 1) * kSlot;
    return contiguous(memory_.data() + slot, dtype_of<T>(), std::to_array(shape));
  }
  template <class T = float, std::size_t Rank>
  auto out(const std::int64_t (&shape)[Rank]) {
    results.push_back(count);
    return in<T>(shape);
  }
  View<4> map(std::int64_t channels = 3) { return in({1, channels, 4, 4}); }
  View<4> of_map(std::int64_t channels = 3) { return out({1, channels, 4, 4}); }

  int count = 0;
  std::vector<int> results;

 private:
  static constexpr std::int64_t kSlot = 512, kSlots = 16;

  int moved_, onto_;
  Buffer<double> memory_{std::vector<double>(kSlot * kSlots)};
};

using Function = void (*)(Context&, Arguments&);
using Maps = std::vector<View<4>>;
using Volumes = std::vector<View<5>>;
using std::int32_t, std::int64_t;

constexpr VoxelGrid kGrid{{1, 1, 1}, {0, 0, 0, 2, 2, 1}};
constexpr std::array kOneLevel{Pair{1, 3}};

View<4> level(Arguments& a, int64_t side) {
  return channels_last(a.out({1}).data, DType::kFloat32, {1, 3, side, side});
}
lookup_correlation::Inputs edges(Arguments& a, const Maps& maps) {
  return {a.map(), maps, a.in({3, 1, 2, 4, 4}), a.in<int32_t>({3}), a.in<int32_t>({3})};
}
batch_norm_act::Inputs batch(Arguments& a) {
  return {a.map(), a.in({3}), a.in({3}), a.in({3}), a.in({3}), a.map()};
}
group_norm_act::Inputs groups(Arguments& a) {
  return {a.map(), a.in({3}), a.in({3}), a.map(), a.in<double>({1, 3, 2})};
}
batch_norm_act::Gradients of_norm(Arguments& a) {
  return {a.of_map(), a.out({3}), a.out({3}), a.of_map()};
}

// Every argument has more than 8 bytes, so that another can begin inside it.
#define CALL(function, ...)                   \
  std::pair<const char*, Function>(#function, \
                                   [](Context& c, Arguments& a) { function(c, __VA_ARGS__); })

const std::pair<const char*, Function> kCalls[] = {
    CALL(ops::copy, a.map(), a.of_map()),
    CALL(correlation::run, a.map(), a.map(), a.out({1, 1, 1, 4, 4}), {}),
    CALL(correlation::backward, a.in({1, 1, 1, 4, 4}), a.map(), a.map(), {a.of_map(), a.of_map()},
         {}),
    CALL(groupwise_cost_volume::run, a.map(), a.map(), a.out({1, 1, 2, 4, 4}), {2}),
    CALL(groupwise_cost_volume::backward, a.in({1, 1, 2, 4, 4}), a.map(), a.map(),
         {a.of_map(), a.of_map()}, {2}),
    CALL(concat_cost_volume::run, a.map(), a.map(), a.out({1, 6, 2, 4, 4}), {2}),
    CALL(concat_cost_volume::backward, a.in({1, 6, 2, 4, 4}), {a.of_map(), a.of_map()}, {2}),
    CALL(sample_cost_volume::run, a.map(), a.map(), a.map(2), a.out({1, 3, 3, 4, 4}), {1}),
    CALL(sample_cost_volume::backward, a.in({1, 3, 3, 4, 4}), a.map(), a.map(), a.map(2),
         {a.of_map(), Maps{a.of_map()}, a.of_map(2)}, {1}),
    CALL(pyramid::build, a.map(), Maps{level(a, 4), level(a, 2)}, {}),
    CALL(pyramid::build_backward, Maps{a.map(), a.in({1, 3, 2, 2})}, a.of_map(), {}),
    CALL(pyramid::run, a.map(), Maps{a.map(), a.map()}, a.map(2), a.of_map(18), {1}),
    CALL(pyramid::backward, a.map(18), a.map(), Maps{a.map(), a.map()}, a.map(2),
         {a.of_map(), Maps{a.of_map(), a.of_map()}, a.of_map(2)}, {1}),
    CALL(lookup_correlation::run, edges(a, {a.map(), a.map()}), a.out({3, 2, 4, 4}), {}),
    CALL(lookup_correlation::backward, a.in({3, 2, 4, 4}), edges(a, {a.map(), a.map()}),
         {a.of_map(), Maps{a.of_map(), a.of_map()}, a.out({3, 1, 2, 4, 4})}, {}),
    CALL(lookup_volume::run, Volumes{a.in({1, 1, 4, 4, 4}), a.in({1, 1, 2, 4, 4})}, a.map(1),
         a.of_map(6), {1}),
    CALL(lookup_volume::backward, a.map(3), Volumes{a.in({1, 1, 4, 4, 4})}, a.map(1),
         {Volumes{a.out({1, 1, 4, 4, 4})}, a.of_map(1)}, {1}),
    CALL(convex_upsample::run, a.map(), a.map(9), a.of_map(), {}),
    CALL(convex_upsample::backward, a.map(), a.map(), a.map(9), {a.of_map(), a.of_map(9)}, {}),
    CALL(deformable_attention::run, a.map(), kOneLevel, a.in({1, 2, 4, 1, 2, 2}),
         a.in({1, 2, 4, 1, 2}), a.out({1, 2, 16}), {}),
    CALL(deformable_attention::backward, a.in({1, 2, 16}), a.map(), kOneLevel,
         a.in({1, 2, 4, 1, 2, 2}), a.in({1, 2, 4, 1, 2}),
         {a.of_map(), a.out({1, 2, 4, 1, 2, 2}), a.out({1, 2, 4, 1, 2})}, {}),
    CALL(sample_patches::run, a.map(), a.in({1, 3, 2}), a.out({1, 3, 1, 3}), {}),
    CALL(sample_patches::backward, a.in({1, 3, 1, 3}), a.map(), a.in({1, 3, 2}),
         {a.of_map(), a.out({1, 3, 2})}, {}),
    CALL(warp::run, a.map(), a.map(2), a.of_map(), {}),
    CALL(warp::backward, a.map(), a.map(), a.map(2), {a.of_map(), a.of_map(2)}, {}),
    CALL(splat::run, a.map(), a.map(2), a.map(1), a.of_map(), {}),
    CALL(splat::backward, a.map(), a.map(), a.map(2), a.map(1),
         {a.of_map(), a.of_map(2), a.of_map(1)}, {}),
    CALL(stereo_match::run, a.map(), a.map(), {a.out({1, 4, 4}), a.out<std::uint8_t>({1, 4, 4})},
         {.max_disparity = 2}),
    CALL(semi_global::run, a.map(), a.of_map(), {1, 2}),
    CALL(disparity_to_depth::run, a.in({1, 4, 4}), a.out({1, 4, 4}), {1, 1}),
    CALL(disparity_to_points::run, a.in({1, 4, 4}), a.out({1, 4, 4, 3}), {{1, 1}, 1, {0, 0}}),
    CALL(batch_norm_act::run, batch(a), a.of_map(), {}),
    CALL(batch_norm_act::backward, a.map(), batch(a), of_norm(a), {}),
    CALL(group_norm_act::measure, a.map(), a.out<double>({1, 3, 2})),
    CALL(group_norm_act::run, groups(a), a.of_map(), {3}),
    CALL(group_norm_act::backward, a.map(), groups(a), of_norm(a), {3}),
    CALL(merge_sweeps::run, std::vector{a.in({4, 3}), a.in({4, 3}), a.in({4, 3})}, a.in({3, 3, 4}),
         a.in({3}), a.out({12, 4})),
    CALL(point_cells::run, a.in({4, 3}), a.out<int32_t>({4, 3}), kGrid),
    CALL(voxelize::run, a.in({4, 3}),
         voxelize::Results{a.out({4, 2, 3}), a.out<int32_t>({4, 3}), a.out<int32_t>({4})},
         {kGrid, 2, 4}),
    CALL(pillar_features::run, a.in({4, 2, 3}), a.in<int32_t>({4, 3}), a.in<int32_t>({4}),
         a.out({4, 2, 9}), kGrid),
    CALL(reduce_voxels::run, a.in({4, 3}), a.in<int32_t>({4, 2}),
         reduce_voxels::Results{a.out({4, 3}), a.out<int32_t>({4, 2}), a.out<int64_t>({4})}),
    CALL(reduce_voxels::backward, a.in({4, 3}), a.in({4, 3}), a.in<int64_t>({4}), a.out({4, 3})),
    CALL(scatter_pillars::run, a.in({4, 3}), a.in<int32_t>({4, 4}), a.of_map()),
    CALL(scatter_pillars::backward, a.map(), a.in<int32_t>({4, 4}), a.out({4, 3})),
    CALL(decode_centers::run, {a.map(), a.map(2), a.map(1), a.map(3), a.map(2), a.map(2)},
         {a.out({1, 4, 9}), a.out({1, 4}), a.out<int64_t>({1, 4})}, {{1, 1}, {0, 0}, 4}),
    CALL(box_iou_bev::run, a.in({3, 5}), a.in({3, 5}), a.out({3, 3})),
    CALL(box_iou_3d::run, a.in({3, 7}), a.in({3, 7}), a.out({3, 3})),
    CALL(points_in_boxes::run, a.in({1, 4, 3}), a.in({1, 2, 7}), a.out<int32_t>({1, 4})),
    CALL(nms_bev::run, a.in({3, 5}), a.in({3}), a.in<int32_t>({3}), a.out<int64_t>({4}), 0.5),
    CALL(nms_circle::run, a.in({3, 2}), a.in({3}), a.in<int32_t>({3}), a.out<int64_t>({4}), 0.5)};

TEST(Overlap, EveryResultIsRefusedOnEveryOtherArgument) {
  for (const auto& [name, call] : kCalls) {
    SCOPED_TRACE(name);
    TestContext context;
    Arguments apart;
    call(context, apart);
    ASSERT_FALSE(apart.results.empty());
    for (const int result : apart.results) {
      for (int other = 0; other < apart.count; ++other) {
        if (other == result) continue;
        Arguments overlapping(result, other);
        const auto attempt = [&, function = call] { function(context, overlapping); };
        EXPECT_THAT(attempt, ThrowsMessage<std::invalid_argument>(HasSubstr(" overlaps ")))
            << result << " on " << other;
      }
    }
  }
}

TEST(Overlap, TheSameViewIsRefusedUnlessTheOperatorWorksInPlace) {
  const Buffer values(std::vector<float>{1, 5, -3, 9}), zeros(std::vector<float>(8));
  const View<4> x = channels_last(values.data(), {1, 1, 2, 2});
  TestContext context;
  EXPECT_THAT(
      [&] {
        warp::run(context, x, contiguous(zeros.data(), {1, 2, 2, 2}), x, {});
      },
      ThrowsMessage<std::invalid_argument>(HasSubstr("warp: out overlaps input")));
  ops::copy(context, x, x);
  pyramid::build(context, x, Maps{x}, {});
  EXPECT_THAT(values.read(), ElementsAre(1, 5, -3, 9));
  const auto rows = contiguous(values.data(), {1, 2, 2});
  group_norm_act::run(context, {.x = rows, .residual = rows}, rows, {.groups = 2, .eps = 0});
  EXPECT_THAT(values.read(), ElementsAre(0, 6, -4, 10));
}

TEST(Overlap, ViewsMayTouchOrInterleave) {
  const Buffer values(std::vector<float>{1, 0, 2, 0, 3, 0});
  const auto every_other = [&](int first) {
    return View<1>{values.data() + first, DType::kFloat32, {3}, {2}};
  };
  TestContext context;
  ops::copy(context, every_other(0), every_other(1));
  EXPECT_THAT(values.read(), ElementsAre(1, 1, 2, 2, 3, 3));
  ops::copy(context, contiguous(values.data(), {3}), contiguous(values.data() + 3, {3}));
  EXPECT_THAT(values.read(), ElementsAre(1, 1, 2, 1, 1, 2));

  // The result lies in the gap between two rows of the input.
  const Buffer image(std::vector<float>{1, 2, 0, 0, 0, 0, 3, 4}), still(std::vector<float>(8));
  warp::run(context, {image.data(), DType::kFloat32, {1, 1, 2, 2}, {0, 0, 6, 1}},
            contiguous(still.data(), {1, 2, 2, 2}), contiguous(image.data() + 2, {1, 1, 2, 2}), {});
  EXPECT_THAT(image.read(), ElementsAre(1, 2, 1, 2, 3, 4, 3, 4));
}

}  // namespace
}  // namespace percept::test
