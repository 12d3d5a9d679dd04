// lookup_volume against its definition, through the public functions.
#include <gmock/gmock.h>
#include <percept/ops/sampling.h>

#include <cmath>
#include <deque>

#include "tests/support/array.h"
#include "tests/support/backend.h"

namespace percept::test {
namespace {

namespace op = ops::lookup_volume;

struct Lookup {
  std::vector<std::int64_t> depths;
  std::int64_t radius, width;
  double spread;  // of the positions, about the middle of the first volume
  std::vector<double> strides = {};
  std::int64_t groups = 3, height = 2;

  double stride(int level) const { return strides.empty() ? 1 << level : strides[level]; }
};

// Volumes are held as [B, G D, H, W], so that channels-last has D innermost.
ops::View<5> as_volume(const DeviceArray& array, std::int64_t groups) {
  const auto map = array.view<4>();
  const std::int64_t depth = map.size[1] / groups;
  return {map.data,
          map.dtype,
          {map.size[0], groups, depth, map.size[2], map.size[3]},
          {map.stride[0], depth * map.stride[1], map.stride[1], map.stride[2], map.stride[3]}};
}

Array positions_of(const Lookup& l, DType dtype) {
  Array position = Array::random({2, 1, l.height, l.width}, dtype, 7);
  for (double& value : position.values()) {
    value = rounded_to(dtype, 0.5 * static_cast<double>(l.depths[0]) + l.spread * value);
  }
  const double odd[] = {NAN, INFINITY, -INFINITY, 0x1p100, -0x1p31, 0x1p31, 0, -1};
  if (l.width >= std::ssize(odd)) std::ranges::copy(odd, position.values().end() - l.width);
  return position;
}

void check(const Lookup& l, DType dtype, Layout layout) {
  SCOPED_TRACE(testing::Message() << "depth " << l.depths[0] << ", radius " << l.radius << ", type "
                                  << static_cast<int>(dtype) << ", layout "
                                  << static_cast<int>(layout));
  const DType real = dtype == DType::kFloat64 ? dtype : DType::kFloat32;
  const std::int64_t levels = std::ssize(l.depths), taps = 2 * l.radius + 1;
  const Array position = positions_of(l, real);
  const Array grad = Array::random({2, levels * l.groups * taps, l.height, l.width}, dtype, 8);
  Array out(grad.shape()), of_position(position.shape());
  std::vector<Array> of_volumes;
  std::deque<DeviceArray> given, found;
  std::vector<ops::View<5>> volumes, grads;
  for (int level = 0; level < levels; ++level) {
    const std::int64_t depth = l.depths[level];
    const Array volume = Array::random({2, l.groups * depth, l.height, l.width}, dtype, level);
    Array& of_volume = of_volumes.emplace_back(volume.shape());
    for_each_index({2, l.groups, taps, l.height, l.width}, [&](const Shape& at) {
      const auto b = at[0], g = at[1], k = at[2], y = at[3], x = at[4];
      const auto channel = (level * l.groups + g) * taps + k;
      const double centre = position(b, 0, y, x) / l.stride(level), whole = std::floor(centre);
      if (std::isnan(centre)) out(b, channel, y, x) = of_position(b, 0, y, x) = NAN;
      for (const int side : {0, 1}) {
        const double point = whole + static_cast<double>(k - l.radius + side);
        if (!(point >= 0 && point < static_cast<double>(depth))) continue;
        const auto d = g * depth + static_cast<std::int64_t>(point);
        const double weight = side == 1 ? centre - whole : 1 - (centre - whole);
        out(b, channel, y, x) += weight * volume(b, d, y, x);
        of_volume(b, d, y, x) += weight * grad(b, channel, y, x);
        of_position(b, 0, y, x) +=
            (2 * side - 1) * volume(b, d, y, x) * grad(b, channel, y, x) / l.stride(level);
      }
    });
    volumes.push_back(as_volume(given.emplace_back(volume, dtype, layout), l.groups));
    grads.push_back(as_volume(found.emplace_back(volume.shape(), dtype, layout), l.groups));
  }

  const DeviceArray places(position, real, layout), incoming(grad, dtype, layout);
  const DeviceArray result(grad.shape(), dtype), slopes(position.shape(), real);
  const op::Params params{l.radius, l.strides};
  TestContext forward, backward;
  op::run(forward, volumes, places.view<4>(), result.view<4>(), params);
  op::backward(backward, incoming.view<4>(), volumes, places.view<4>(), {grads, slopes.view<4>()},
               params);
  EXPECT_STREQ(forward.served_by, expected_kernel());
  EXPECT_STREQ(backward.served_by, expected_kernel());
  EXPECT_TRUE(is_close(result.read(), out, dtype));
  EXPECT_TRUE(is_close(slopes.read(), of_position, real));
  for (int level = 0; level < levels; ++level) {
    EXPECT_TRUE(is_close(found[level].read(), of_volumes[level], dtype));
  }
}

constexpr Layout kLayouts[] = {Layout::kContiguous, Layout::kChannelsLast, Layout::kGapped};

TEST(LookupVolume, EveryTypeAndLayout) {
  for (const DType dtype : kAllTypes) {
    for (const Layout layout : kLayouts) check({{24, 12}, 4, 37, 8}, dtype, layout);
  }
}

TEST(LookupVolume, AnyWindowAndDepth) {
  const Lookup lookups[] = {
      {{16}, 3, 40, 0.3},                         // neighbours look alike
      {{400, 1}, 0, 19, 150, {}, 1},              // or far apart
      {{110, 5}, 40, 17, 40, {}, 2},              // a window of many panes
      {{9, 3, 18}, 1, 1, 3, {1, 3, 0.5}, 5, 35},  // one column of pixels
      {{7}, 2, 300, 3, {}, 1, 1},                 // a row of several segments
  };
  for (const Lookup& lookup : lookups) {
    for (const Layout layout : kLayouts) check(lookup, DType::kFloat32, layout);
  }
  check(lookups[2], DType::kFloat64, Layout::kChannelsLast);  // the most shared memory
}

TEST(LookupVolume, AnEmptyVolumeGivesZeros) {
  const auto volume = ops::contiguous<float>(nullptr, {1, 2, 0, 3, 40});
  const DeviceArray position(Array({1, 1, 3, 40}), DType::kFloat32);
  const DeviceArray out(Shape{1, 6, 3, 40}, DType::kFloat32);
  const DeviceArray slopes(Shape{1, 1, 3, 40}, DType::kFloat32);
  TestContext context;
  op::run(context, {&volume, 1}, position.view<4>(), out.view<4>(), {1});
  op::backward(context, out.view<4>(), {&volume, 1}, position.view<4>(),
               {{&volume, 1}, slopes.view<4>()}, {1});
  EXPECT_THAT(out.read().values(), testing::Each(0));
  EXPECT_THAT(slopes.read().values(), testing::Each(0));
}

}  // namespace
}  // namespace percept::test
