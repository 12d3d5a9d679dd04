// sample_patches, warp and splat, against sums over a list of the links from sites to pixels.
#include <gtest/gtest.h>
#include <percept/ops/warp.h>

#include <algorithm>
#include <cmath>

#include "tests/support/array.h"
#include "tests/support/backend.h"

namespace percept::test {
namespace {

using ops::Padding;
using ops::splat::Normalize;

constexpr int kBatch = 2;

struct Link {
  std::int64_t y, x;
  double share, slope_x, slope_y;
};

// The pixels of `image` that a position is blended from.
std::vector<Link> links_at(double x, double y, const Array& image, Padding padding) {
  const auto height = static_cast<double>(image.size(2)),
             width = static_cast<double>(image.size(3));
  const bool clamps = padding == Padding::kBorder;
  const double slides_x = !clamps || (x > 0 && x < width - 1);
  const double slides_y = !clamps || (y > 0 && y < height - 1);
  if (clamps) x = std::clamp(x, 0.0, width - 1), y = std::clamp(y, 0.0, height - 1);
  std::vector<Link> links;
  for (const double row : {std::floor(y), std::floor(y) + 1}) {
    for (const double column : {std::floor(x), std::floor(x) + 1}) {
      if (!(row >= 0 && row < height && column >= 0 && column < width)) continue;
      const double along_x = 1 - std::abs(x - column), along_y = 1 - std::abs(y - row);
      links.push_back({std::llround(row), std::llround(column), along_x * along_y,
                       slides_x * (column > x ? along_y : -along_y),
                       slides_y * (row > y ? along_x : -along_x)});
    }
  }
  return links;
}

DType positions_type(DType dtype) { return dtype == DType::kFloat64 ? dtype : DType::kFloat32; }
Layout written_as(Layout layout) {
  return layout == Layout::kGapped ? Layout::kContiguous : layout;
}

// Multiples of 1/8, so that some lie on pixels, with a few that lie nowhere.
Array random_positions(const Shape& shape, double centre, double spread) {
  Array positions = Array::random(shape, DType::kFloat32, 7);
  for (double& value : positions.values()) value = std::round(8 * (centre + spread * value)) / 8;
  std::size_t index = 0;
  for (const double odd : {HUGE_VAL, -HUGE_VAL, 0x1p31, -0x1p100, double{NAN}})
    positions.values()[(index += 7) % positions.values().size()] = odd;
  return positions;
}

// The left half is rough. The right half converges on one place, so that its cell is crowded.
Array random_flow(std::int64_t height, std::int64_t width) {
  Array flow = random_positions({kBatch, 2, height, width}, 0, 1.5);
  for_each_index(flow.shape(), [&](const Shape& at) {
    double& value = flow(at[0], at[1], at[2], at[3]);
    if (at[3] > width / 2) value = value / 4 + 2 - static_cast<double>(at[3 - at[1]]);
  });
  return flow;
}

struct Setting {
  DType dtype;
  Layout layout;
  std::int64_t channels;
  Padding padding;
  bool deterministic;
};

template <class Check>
void for_each_setting(const Check& check) {
  int turn = 0;
  for (const DType dtype : kAllTypes) {
    for (const Layout layout : {Layout::kContiguous, Layout::kChannelsLast, Layout::kGapped}) {
      for (const int channels : {1, 2, 3, 4, 7, 21, 40}) {
        SCOPED_TRACE(testing::Message() << "setting " << ++turn);
        check(Setting{dtype, layout, channels, turn % 5 < 2 ? Padding::kBorder : Padding::kZeros,
                      turn % 8 < 3});
      }
    }
  }
}

// One site of an operator that reads. `value(c)` is its place in a result.
struct Reading {
  const Array &image, &grad;
  Array out{grad.shape()}, of_image{image.shape()};

  void add(std::int64_t b, double x, double y, Padding padding, const auto& value, double& of_x,
           double& of_y) {
    for (std::int64_t c = 0; c < image.size(1); ++c) {
      if (std::isnan(x) || std::isnan(y)) value(out, c) = of_x = of_y = NAN;
    }
    for (const Link& link : links_at(x, y, image, padding)) {
      for (std::int64_t c = 0; c < image.size(1); ++c) {
        const double pixel = image(b, c, link.y, link.x), incoming = value(grad, c);
        value(out, c) += link.share * pixel;
        of_image(b, c, link.y, link.x) += link.share * incoming;
        of_x += link.slope_x * pixel * incoming, of_y += link.slope_y * pixel * incoming;
      }
    }
  }
};

void check_warp(const Setting& s, const Shape& size, const Shape& flow_size) {
  const Array image = Array::random({kBatch, s.channels, size[0], size[1]}, s.dtype, 1);
  const Array grad = Array::random({kBatch, s.channels, flow_size[0], flow_size[1]}, s.dtype, 2);
  const Array flow = random_flow(flow_size[0], flow_size[1]);
  Reading expected{image, grad};
  Array of_flow(flow.shape());
  for_each_index({kBatch, flow_size[0], flow_size[1]}, [&](const Shape& at) {
    const auto b = at[0], y = at[1], x = at[2];
    expected.add(
        b, flow(b, 0, y, x) + static_cast<double>(x), flow(b, 1, y, x) + static_cast<double>(y),
        s.padding, [&](auto& map, auto c) -> decltype(auto) { return map(b, c, y, x); },
        of_flow(b, 0, y, x), of_flow(b, 1, y, x));
  });

  const DType real = positions_type(s.dtype);
  const DeviceArray input(image, s.dtype, s.layout), motion(flow, real, s.layout);
  const DeviceArray incoming(grad, s.dtype, s.layout), slopes(flow.shape(), real);
  const DeviceArray out(grad.shape(), s.dtype, written_as(s.layout));
  const DeviceArray of_input(image.shape(), s.dtype, written_as(s.layout));
  const ops::warp::Params params{s.padding, s.deterministic};
  TestContext context;
  ops::warp::run(context, input.view<4>(), motion.view<4>(), out.view<4>(), params);
  EXPECT_STREQ(context.served_by, expected_kernel());
  ops::warp::backward(context, incoming.view<4>(), input.view<4>(), motion.view<4>(),
                      {of_input.view<4>(), slopes.view<4>()}, params);
  EXPECT_TRUE(is_close(out.read(), expected.out, s.dtype));
  EXPECT_TRUE(is_close(of_input.read(), expected.of_image, s.dtype));
  EXPECT_TRUE(is_close(slopes.read(), of_flow, real));
}

TEST(Bilinear, Warp) {
  for_each_setting([](const Setting& setting) { check_warp(setting, {9, 13}, {10, 19}); });
}

TEST(Bilinear, WarpOfManyTilesAndOfOnePixel) {
  check_warp({DType::kFloat32, Layout::kContiguous, 2, Padding::kZeros, false}, {35, 530},
             {33, 530});
  check_warp({DType::kFloat16, Layout::kChannelsLast, 136, Padding::kBorder, false}, {1, 1},
             {2, 9});
}

// A cell cannot lie within such an image.
TEST(Bilinear, WarpOfOneRowOrColumn) {
  for_each_setting([](const Setting& setting) {
    if (setting.channels > 4) return;
    check_warp(setting, {1, 5}, {3, 7});
    check_warp(setting, {5, 1}, {7, 3});
  });
}

// Several bands on the CPU, with sums in place and apart; several rows for a warp on CUDA.
TEST(Bilinear, WarpOfALargeImage) {
  check_warp({DType::kBFloat16, Layout::kChannelsLast, 3, Padding::kBorder, false}, {262, 350},
             {259, 353});
}

// Floats cannot count its rows.
TEST(Bilinear, WarpOfAVastImage) {
  const Array row = Array::random({1, 1, 1, 2}, DType::kFloat32, 1);
  Array flow({1, 2, 2, 1});
  flow(0, 0, 0, 0) = flow(0, 0, 1, 0) = 0.25, flow(0, 1, 0, 0) = flow(0, 1, 1, 0) = 0x1p25;
  const DeviceArray input(row, DType::kFloat32), motion(flow, DType::kFloat32);
  const DeviceArray out({1, 1, 2, 1}, DType::kFloat32);
  auto image = input.view<4>();
  image.size[2] = (1 << 25) + 1, image.stride[2] = 0;
  TestContext context;
  ops::warp::run(context, image, motion.view<4>(), out.view<4>(), {});
  Array expected({1, 1, 2, 1});
  expected(0, 0, 0, 0) = 0.75 * row(0, 0, 0, 0) + 0.25 * row(0, 0, 0, 1);
  EXPECT_TRUE(is_close(out.read(), expected, DType::kFloat32));
}

void check_patches(const Setting& s, std::int64_t points, ops::Order order,
                   const Shape& size = {14, 21}, ops::Pair radius = {1, 2}) {
  const std::int64_t rows = 2 * radius.y + 1, columns = 2 * radius.x + 1;
  const Array image = Array::random({kBatch, s.channels, size[0], size[1]}, s.dtype, 1);
  const Array grad = Array::random({kBatch, points, rows * columns, s.channels}, s.dtype, 2);
  const double middle = static_cast<double>(size[0]) / 2;
  const Array coords = random_positions({kBatch, points, 2}, middle, middle - 1);
  Reading expected{image, grad};
  Array of_coords(coords.shape());
  for_each_index({kBatch, points, rows, columns}, [&](const Shape& at) {
    const auto b = at[0], n = at[1], i = at[2], j = at[3];
    const auto tap = order == ops::Order::kYX ? i * columns + j : j * rows + i;
    expected.add(
        b, coords(b, n, 0) + static_cast<double>(j - radius.x),
        coords(b, n, 1) + static_cast<double>(i - radius.y), s.padding,
        [&](auto& patches, auto c) -> decltype(auto) { return patches(b, n, tap, c); },
        of_coords(b, n, 0), of_coords(b, n, 1));
  });

  const DType real = positions_type(s.dtype);
  const Layout of_patches = s.layout == Layout::kGapped ? s.layout : Layout::kContiguous;
  const DeviceArray input(image, s.dtype, s.layout), centres(coords, real, s.layout);
  const DeviceArray incoming(grad, s.dtype, of_patches), out(grad.shape(), s.dtype);
  const DeviceArray of_input(image.shape(), s.dtype, written_as(s.layout));
  const DeviceArray slopes(coords.shape(), real);
  const ops::sample_patches::Params params{radius, s.padding, order, s.deterministic};
  TestContext context;
  ops::sample_patches::run(context, input.view<4>(), centres.view<3>(), out.view<4>(), params);
  ops::sample_patches::backward(context, incoming.view<4>(), input.view<4>(), centres.view<3>(),
                                {of_input.view<4>(), slopes.view<3>()}, params);
  EXPECT_STREQ(context.served_by, expected_kernel());
  EXPECT_TRUE(is_close(out.read(), expected.out, s.dtype));
  EXPECT_TRUE(is_close(of_input.read(), expected.of_image, s.dtype));
  EXPECT_TRUE(is_close(slopes.read(), of_coords, real));
}

// Few patches read planes in place, and many a channels-last copy.
TEST(Bilinear, Patches) {
  for_each_setting([](const Setting& setting) {
    check_patches(setting, 8, ops::Order::kYX);
    check_patches(setting, 19, ops::Order::kXY);
  });
}

// Few sites for the image, some of whose footprints overlap or hang over an edge.
TEST(Bilinear, SparsePatches) {
  int turn = 0;
  for_each_setting([&](const Setting& setting) {
    if (setting.channels > 21) return;
    check_patches(setting, 7, ++turn % 2 == 0 ? ops::Order::kYX : ops::Order::kXY, {40, 43});
    check_patches(setting, 45, ops::Order::kYX, {19, 17}, 0);
  });
  for (const Padding padding : {Padding::kZeros, Padding::kBorder}) {
    const Setting setting{DType::kFloat16, Layout::kChannelsLast, 3, padding, false};
    check_patches(setting, 300, ops::Order::kXY, {310, 290});
    check_patches(setting, 4, ops::Order::kYX, {1, 2});
  }
}

// A strip ends within a patch, and a patch is longer than a strip.
TEST(Bilinear, ManyAndLargePatches) {
  const Setting setting{DType::kFloat32, Layout::kContiguous, 2, Padding::kBorder, false};
  check_patches(setting, 80, ops::Order::kXY);
  check_patches(setting, 5, ops::Order::kYX, {30, 30}, {11, 13});
}

void check_splat(const Setting& s, Normalize normalize) {
  constexpr double kEps = 0.25;
  const Shape shape{kBatch, s.channels, 10, 19}, plane{kBatch, 1, 10, 19};
  const Array image = Array::random(shape, s.dtype, 1), grad = Array::random(shape, s.dtype, 2);
  const Array flow = random_flow(10, 19);
  Array weight = Array::random(plane, s.dtype, 3);
  for (double& value : weight.values()) value = rounded_to(s.dtype, 0.3 + std::abs(value));
  const auto for_each_link = [&](const auto& visit) {
    for_each_index(plane, [&](const Shape& at) {
      const auto b = at[0], y = at[2], x = at[3];
      for (const Link& link :
           links_at(flow(b, 0, y, x) + static_cast<double>(x),
                    flow(b, 1, y, x) + static_cast<double>(y), image, Padding::kZeros))
        visit(b, y, x, link);
    });
  };

  Array totals(plane), out(shape), of_image(shape), of_flow(flow.shape()), of_weight(plane);
  for_each_link([&](auto b, auto y, auto x, const Link& link) {
    totals(b, 0, link.y, link.x) += link.share * weight(b, 0, y, x);
  });
  const auto divisor = [&](double total) -> std::pair<double, double> {  // and its slope
    if (normalize == Normalize::kAdd) return {total + kEps, 1};
    if (normalize == Normalize::kClip) return {std::max(total, kEps), total >= kEps};
    if (normalize == Normalize::kZero && total != 0) return {total, 1};
    return {1, 0};
  };
  for_each_link([&](auto b, auto y, auto x, const Link& link) {
    const double factor =
        link.share * weight(b, 0, y, x) / divisor(totals(b, 0, link.y, link.x)).first;
    for (std::int64_t c = 0; c < s.channels; ++c) {
      out(b, c, link.y, link.x) += factor * image(b, c, y, x);
      of_image(b, c, y, x) += factor * grad(b, c, link.y, link.x);
    }
  });
  for_each_link([&](auto b, auto y, auto x, const Link& link) {
    const auto [by, slope] = divisor(totals(b, 0, link.y, link.x));
    double gain = 0;
    for (std::int64_t c = 0; c < s.channels; ++c)
      gain +=
          grad(b, c, link.y, link.x) * (image(b, c, y, x) - slope * out(b, c, link.y, link.x)) / by;
    of_weight(b, 0, y, x) += link.share * gain;
    of_flow(b, 0, y, x) += link.slope_x * weight(b, 0, y, x) * gain;
    of_flow(b, 1, y, x) += link.slope_y * weight(b, 0, y, x) * gain;
  });

  const DType real = positions_type(s.dtype);
  const DeviceArray input(image, s.dtype, s.layout), incoming(grad, s.dtype, s.layout);
  const DeviceArray motion(flow, real, s.layout), weights(weight, s.dtype, s.layout);
  const DeviceArray result(shape, s.dtype, written_as(s.layout));
  const DeviceArray of_input(shape, s.dtype, written_as(s.layout)), of_weights(plane, s.dtype);
  const DeviceArray slopes(flow.shape(), real, written_as(s.layout));
  const ops::splat::Params params{normalize, kEps, s.deterministic};
  TestContext context;
  ops::splat::run(context, input.view<4>(), motion.view<4>(), weights.view<4>(), result.view<4>(),
                  params);
  EXPECT_STREQ(context.served_by, expected_kernel());
  ops::splat::backward(context, incoming.view<4>(), input.view<4>(), motion.view<4>(),
                       weights.view<4>(),
                       {of_input.view<4>(), slopes.view<4>(), of_weights.view<4>()}, params);
  EXPECT_TRUE(is_close(result.read(), out, s.dtype));
  EXPECT_TRUE(is_close(of_input.read(), of_image, s.dtype));
  EXPECT_TRUE(is_close(slopes.read(), of_flow, real));
  EXPECT_TRUE(is_close(of_weights.read(), of_weight, s.dtype));
}

TEST(Bilinear, Splat) {
  int turn = 0;
  for_each_setting([&](const Setting& setting) {
    check_splat(setting, static_cast<Normalize>(turn++ % 5 % 4));
  });
}

TEST(Bilinear, RefusesResultsThatItCannotWrite) {
  const DeviceArray image({1, 2, 3, 4}, DType::kFloat32), plane({1, 1, 3, 4}, DType::kFloat32);
  const DeviceArray gapped({1, 2, 3, 4}, DType::kFloat32, Layout::kGapped);
  const auto map = image.view<4>();
  TestContext context;
  EXPECT_THROW(ops::warp::run(context, map, map, gapped.view<4>(), {}), std::invalid_argument);
  EXPECT_THROW(ops::splat::run(context, map, map, {}, plane.view<4>(), {}), std::invalid_argument);
  EXPECT_THROW(ops::splat::backward(context, map, map, map, {}, {{}, {}, plane.view<4>()}, {}),
               std::invalid_argument);
}

}  // namespace
}  // namespace percept::test
