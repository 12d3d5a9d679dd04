// deformable_attention against its definition, through the public functions.
#include <gmock/gmock.h>
#include <percept/ops/deformable.h>

#include <cmath>
#include <numeric>

#include "tests/support/array.h"
#include "tests/support/backend.h"

namespace percept::test {
namespace {

namespace op = ops::deformable_attention;

struct Attention {
  std::vector<ops::Pair> sizes = {{9, 13}, {5, 7}, {3, 4}, {1, 2}};
  std::vector<std::int64_t> points = {4, 4, 4, 4};
  std::int64_t channels = 32, groups = 3, queries = 37, batch = 2;
  bool softmax = false;
  double spread = 0.35;  // of the locations, about the middle
  bool has_odd_locations = false;

  // The types of the value, the locations and the weights.
  DType dtype = DType::kFloat32, of_locations = DType::kFloat32, of_weights = DType::kFloat32;

  std::int64_t all_points() const { return std::reduce(points.begin(), points.end()); }
  std::int64_t pixels() const {
    std::int64_t count = 0;
    for (const ops::Pair size : sizes) count += size.y * size.x;
    return count;
  }
};

struct Results {
  Array out, of_value, of_locations, of_weights;
};

struct Problem : Attention {
  Array value, locations, weights, grad;

  explicit Problem(const Attention& a)
      : Attention(a),
        value(Array::random({batch, pixels(), groups, channels}, dtype, 1)),
        locations(Array::random({batch, queries, groups, all_points(), 2}, DType::kFloat64, 2)),
        weights(Array::random({batch, queries, groups, all_points()}, of_weights, 3)),
        grad(Array::random({batch, queries, groups * channels}, dtype, 4)) {
    for (double& x : locations.values()) x = rounded_to(of_locations, 0.5 + spread * x);
    if (!has_odd_locations) return;
    const double odd[] = {NAN, INFINITY, -INFINITY, 0x1p100, -0x1p31, 0x1p31, 0, 1, 0.5, NAN};
    for (std::size_t i = 0; i < std::size(odd); ++i)
      locations.values().at(i * (2 * all_points() + 3)) = rounded_to(of_locations, odd[i]);
  }

  std::vector<double> weights_of(std::int64_t b, std::int64_t q, std::int64_t g) const {
    std::vector<double> own(all_points());
    for (int p = 0; p < all_points(); ++p)
      own[p] = softmax ? std::exp(weights(b, q, g, p)) : weights(b, q, g, p);
    const double total = softmax ? std::reduce(own.begin(), own.end()) : 1;
    for (double& weight : own) weight /= total;
    return own;
  }

  void add_point(Results& r, const Shape& at, ops::Pair size, std::int64_t start,
                 double weight) const {
    const auto b = at[0], q = at[1], g = at[2], p = at[3];
    if (std::isnan(locations(b, q, g, p, 0)) || std::isnan(locations(b, q, g, p, 1))) {
      for (int d = 0; d < channels; ++d) r.out(b, q, g * channels + d) = NAN;
      r.of_locations(b, q, g, p, 0) = r.of_locations(b, q, g, p, 1) = NAN;
      r.of_weights(b, q, g, p) = NAN;
      return;
    }
    const auto height = static_cast<double>(size.y), width = static_cast<double>(size.x);
    const double x = locations(b, q, g, p, 0) * width - 0.5;
    const double y = locations(b, q, g, p, 1) * height - 0.5;
    for (int corner = 0; corner < 4; ++corner) {
      const int right = corner % 2, down = corner / 2;
      const double column = std::floor(x) + right, row = std::floor(y) + down;
      if (!(column >= 0 && column < width && row >= 0 && row < height)) continue;
      const auto pixel = start + static_cast<std::int64_t>(row * width + column);
      const double along = 1 - std::abs(x - column), across = 1 - std::abs(y - row);
      double dot = 0;
      for (int d = 0; d < channels; ++d) {
        r.out(b, q, g * channels + d) += weight * along * across * value(b, pixel, g, d);
        r.of_value(b, pixel, g, d) += weight * along * across * grad(b, q, g * channels + d);
        dot += value(b, pixel, g, d) * grad(b, q, g * channels + d);
      }
      r.of_locations(b, q, g, p, 0) += weight * dot * across * (2 * right - 1) * width;
      r.of_locations(b, q, g, p, 1) += weight * dot * along * (2 * down - 1) * height;
      r.of_weights(b, q, g, p) += dot * along * across;
    }
  }

  Results expected() const {
    Results r{Array(grad.shape()), Array(value.shape()), Array(locations.shape()),
              Array(weights.shape())};
    if (grad.values().empty()) return r;
    for_each_index({batch, queries, groups}, [&](const Shape& at) {
      const auto b = at[0], q = at[1], g = at[2];
      const std::vector<double> own = weights_of(b, q, g);
      std::int64_t p = 0, start = 0;
      for (std::size_t l = 0; l < sizes.size(); start += sizes[l].y * sizes[l].x, ++l) {
        for (int k = 0; k < points[l]; ++k, ++p)
          add_point(r, {b, q, g, p}, sizes[l], start, own[p]);
      }
      if (!softmax) return;
      double mean = 0;
      for (p = 0; p < all_points(); ++p) mean += own[p] * r.of_weights(b, q, g, p);
      for (p = 0; p < all_points(); ++p)
        r.of_weights(b, q, g, p) = own[p] * (r.of_weights(b, q, g, p) - mean);
    });
    return r;
  }
};

struct How {
  Layout layout = Layout::kContiguous;
  std::int64_t margin = 0;  // NaN channels before each group's, which leave the value unaligned
  DType of_sizes = DType::kFloat32;  // an integer type puts them on the device
  unsigned wanted = 0b111;           // the gradients of the weights, the locations and the value
  bool deterministic = false;
  int threads = 2;
};

Array with_margin(const Array& value, std::int64_t margin) {
  if (margin == 0) return value;
  Array wider({value.size(0), value.size(1), value.size(2), margin + value.size(3)});
  std::ranges::fill(wider.values(), NAN);
  for_each_index(value.shape(), [&](const Shape& at) {
    wider(at[0], at[1], at[2], margin + at[3]) = value(at[0], at[1], at[2], at[3]);
  });
  return wider;
}

Results computed(const Problem& a, const How& how = {}) {
  const DeviceArray stored(with_margin(a.value, how.margin), a.dtype, how.layout);
  ops::View<4> value = stored.view<4>();
  value.data = value.at<char>() + how.margin * element_size(a.dtype), value.size[3] = a.channels;
  const DeviceArray locations(a.locations, a.of_locations, how.layout);
  const DeviceArray weights(a.weights, a.of_weights, how.layout), grad(a.grad, a.dtype, how.layout);
  const DeviceArray out(a.grad.shape(), a.dtype), of_value(a.value.shape(), a.dtype);
  const DeviceArray of_locations(a.locations.shape(), a.of_locations);
  const DeviceArray of_weights(a.weights.shape(), a.of_weights);

  Array pairs({std::ssize(a.sizes), 2});
  for (int l = 0; l < pairs.size(0); ++l) {
    pairs(l, 0) = static_cast<double>(a.sizes[l].y);
    pairs(l, 1) = static_cast<double>(a.sizes[l].x);
  }
  const DeviceArray tensor(pairs, how.of_sizes, Layout::kGapped);
  const op::Sizes sizes = is_floating(how.of_sizes) ? op::Sizes(a.sizes) : tensor.view<2>();

  op::Gradients grads{};
  if ((how.wanted & 1) != 0) grads.value = of_value.view<4>();
  if ((how.wanted & 2) != 0) grads.locations = of_locations.view<5>();
  if ((how.wanted & 4) != 0) grads.weights = of_weights.view<4>();
  const op::Params params{a.points, a.softmax, how.deterministic};
  TestContext forward(how.threads), backward(how.threads);
  op::run(forward, value, sizes, locations.view<5>(), weights.view<4>(), out.view<3>(), params);
  op::backward(backward, grad.view<3>(), value, sizes, locations.view<5>(), weights.view<4>(),
               grads, params);
  EXPECT_STREQ(backward.served_by, expected_kernel());
  return {out.read(), of_value.read(), of_locations.read(), of_weights.read()};
}

void check(const Attention& a, const How& how = {}) {
  SCOPED_TRACE(testing::Message() << a.channels << " channels, " << a.all_points() << " points, "
                                  << a.queries << " queries, softmax " << a.softmax << ", types "
                                  << static_cast<int>(a.dtype) << static_cast<int>(a.of_locations)
                                  << static_cast<int>(a.of_weights) << ", layout "
                                  << static_cast<int>(how.layout) << ", wanted " << how.wanted);
  const Problem problem(a);
  const Results found = computed(problem, how), expected = problem.expected();
  // Sums are in the value's type or float32, and a gradient is then rounded to its own.
  const auto coarser = [&](DType own) {
    return own == DType::kFloat64 && a.dtype != own ? DType::kFloat32 : own;
  };
  EXPECT_TRUE(is_close(found.out, expected.out, a.dtype));
  if ((how.wanted & 1) != 0) {
    EXPECT_TRUE(is_close(found.of_value, expected.of_value, a.dtype));
  }
  if ((how.wanted & 2) != 0) {
    EXPECT_TRUE(is_close(found.of_locations, expected.of_locations, coarser(a.of_locations)));
  }
  if ((how.wanted & 4) != 0) {
    EXPECT_TRUE(is_close(found.of_weights, expected.of_weights, coarser(a.of_weights)));
  }
}

Attention all_in(DType dtype, Attention a = {}) {
  a.dtype = a.of_locations = a.of_weights = dtype;
  return a;
}

TEST(DeformableAttention, EveryTypeAndLayout) {
  for (const DType dtype : kAllTypes) {
    for (const Layout layout : {Layout::kContiguous, Layout::kChannelsLast, Layout::kGapped})
      check(all_in(dtype, {.softmax = layout == Layout::kContiguous}), {layout});
    for (const std::int64_t margin : {1, 8}) check(all_in(dtype), {.margin = margin});
  }
}

TEST(DeformableAttention, MixedTypes) {
  for (const DType half : {DType::kFloat16, DType::kBFloat16}) {
    check({.dtype = half});
    check({.softmax = true, .dtype = half, .of_weights = half});
    check({.dtype = half, .of_locations = half});
    check({.of_locations = half, .of_weights = DType::kFloat64});
  }
  check({.dtype = DType::kFloat64});
}

TEST(DeformableAttention, AnyNumberOfChannels) {
  for (const std::int64_t channels : {1, 2, 7, 8, 16, 24, 33, 48, 64, 128, 259}) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat16})
      check({.channels = channels, .queries = 11, .softmax = channels % 16 == 0, .dtype = dtype});
  }
  for (const std::int64_t queries : {37, 150})  // the CPU packs the value for many
    check({.channels = 5, .queries = queries}, {.margin = 2});
  check(all_in(DType::kFloat64, {.channels = 5}));
  check(all_in(DType::kBFloat16, {.channels = 1, .groups = 1}));
}

TEST(DeformableAttention, AnyLevelsAndPoints) {
  const Attention cases[] = {
      {{{8, 8}, {4, 4}, {2, 2}}, {3, 6, 3}, 16, 8},              // D-FINE's
      {{{8, 8}, {4, 4}, {2, 2}}, {4, 4, 4}, 32, 8, 84, 1},       // a query at every pixel
      {{{6, 5}}, {1}, 32, 1, 1, 1},                              // one point in all
      {{{4, 6}, {0, 3}, {2, 0}, {3, 1}}, {2, 3, 1, 2}},          // levels without pixels
      {{{4, 6}, {2, 3}, {1, 1}}, {0, 5, 0}},                     // or without points
      {{{7, 9}, {3, 4}}, {70, 31}, 8, 2, 5},                     // more points than lanes
      {{{3, 3}}, {4096}, 4, 1, 2, 1},                            // the most
      {std::vector<ops::Pair>(16, {2, 3}), Shape(16, 1), 8, 2},  // and the most levels
      {{{2, 9001}, {700, 3}}, {4, 4}, 4, 1, 300, 1},             // whose positions a float rounds
  };
  for (Attention a : cases) {
    for (const bool softmax : {false, true}) {
      a.softmax = softmax && a.all_points() > 1;
      check(a, {.of_sizes = softmax ? DType::kInt64 : DType::kFloat32});
    }
  }
}

TEST(DeformableAttention, AnEncodersShape) {
  Attention a{{{24, 37}, {12, 19}, {6, 10}, {3, 5}}, {4, 4, 4, 4}, 32, 8, 1191, 1};
  check(a, {.of_sizes = DType::kInt32});
  a.dtype = DType::kFloat16, a.spread = 0.05;  // crowded
  check(a, {.threads = 3});
}

// On CUDA the value's gradient is then summed with atomics.
TEST(DeformableAttention, MorePointsThanABlockHolds) {
  const Attention encoder{{{35, 50}, {9, 13}}, {9, 3}, 32, 1, 1867, 1};
  const Attention wide{{{40, 300}, {1, 1}, {2, 2}}, {7, 1, 0}, 5, 2, 2400, 1};
  for (Attention a : {encoder, wide}) {
    for (const DType dtype : kAllTypes) {
      a.softmax = !a.softmax;
      check(all_in(dtype, a));
    }
    check(a, {.deterministic = true});
    const Problem problem(a);
    EXPECT_EQ(computed(problem, {.deterministic = true}).of_value.values(),
              computed(problem, {.deterministic = true}).of_value.values());
  }
}

TEST(DeformableAttention, LocationsThatAreNotFinite) {
  for (const DType dtype : kAllTypes) {
    for (const bool softmax : {false, true})
      check(all_in(dtype, {.softmax = softmax, .has_odd_locations = true}));
  }
  check({.channels = 3, .has_odd_locations = true}, {.deterministic = true});
}

TEST(DeformableAttention, ReadsNoPixelForACornerOutside) {
  Problem problem({.spread = 1e4});
  for (double& x : problem.locations.values()) x += x < 0 ? -1 : 2;
  std::ranges::fill(problem.value.values(), NAN);
  const Results found = computed(problem);
  for (const Array& each : {found.out, found.of_value, found.of_locations, found.of_weights})
    EXPECT_THAT(each.values(), testing::Each(0));
}

TEST(DeformableAttention, TheSoftmaxTakesLargeAndMaskedWeights) {
  Problem problem({.softmax = true});
  for (std::size_t i = 0; i < problem.weights.values().size(); ++i) {
    double& weight = problem.weights.values()[i];
    weight = i % 5 == 0 ? -INFINITY : rounded_to(DType::kFloat32, weight + 200);
  }
  const Results found = computed(problem), expected = problem.expected();
  EXPECT_TRUE(is_close(found.out, expected.out, DType::kFloat32));
  EXPECT_TRUE(is_close(found.of_weights, expected.of_weights, DType::kFloat32));
}

TEST(DeformableAttention, EachGradientAlone) {
  for (unsigned wanted = 1; wanted < 7; ++wanted)
    check({.softmax = wanted % 3 != 0, .dtype = DType::kFloat16}, {.wanted = wanted});
}

TEST(DeformableAttention, RepeatsBitForBit) {
  for (const DType dtype : kAllTypes) {
    const Attention a = all_in(dtype, {.queries = 150, .softmax = true, .spread = 0.1});
    check(a, {.deterministic = true});
    const Problem problem(a);
    const Results first = computed(problem, {.deterministic = true, .threads = 1});
    const Results second = computed(problem, {.deterministic = true, .threads = 13});
    EXPECT_EQ(first.out.values(), second.out.values());
    EXPECT_EQ(first.of_value.values(), second.of_value.values());
    EXPECT_EQ(first.of_locations.values(), second.of_locations.values());
    EXPECT_EQ(first.of_weights.values(), second.of_weights.values());
  }
}

TEST(DeformableAttention, EmptySumsAreZero) {
  check({.queries = 0});
  check({.sizes = {{0, 4}}, .points = {2}});
  check({.points = {0, 0, 0, 0}});
}

TEST(DeformableAttention, SizesThatDoNotFitAreRefusedOrGiveNaN) {
  const std::vector<ops::Pair> wrong[] = {
      {{4, 6}, {2, 4}},                            // too many pixels
      {{4, 6}, {1, 3}},                            // too few
      {{-4, -6}, {2, 3}},                          // the right number from negative sizes
      {{6, 6}, {-2, 3}},                           // or from a negative level
      {{(std::int64_t{1} << 32) + 4, 6}, {2, 3}},  // or from the low bits
      {{std::int64_t{1} << 32, std::int64_t{1} << 32}, {5, 6}},  // or from an overflow
  };
  Problem problem({{{4, 6}, {2, 3}}, {4, 4}});
  for (const auto& sizes : wrong) {
    problem.sizes = sizes;
    EXPECT_THROW(computed(problem), std::invalid_argument);
    if (device_type() == dispatch::DeviceType::kCpu) {
      EXPECT_THROW(computed(problem, {.of_sizes = DType::kInt64}), std::invalid_argument);
      continue;
    }
    for (const bool deterministic : {false, true}) {
      const Results found =
          computed(problem, {.of_sizes = DType::kInt64, .deterministic = deterministic});
      for (const Array& each : {found.out, found.of_value, found.of_locations, found.of_weights})
        EXPECT_THAT(each.values(), testing::Each(testing::IsNan()));
    }
  }
}

}  // namespace
}  // namespace percept::test
