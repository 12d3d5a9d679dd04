#include "kernels_common/lidar/boxes.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <complex>
#include <numeric>
#include <random>

#include "kernels_cpu/lidar/districts.h"
#include "tests/support/array.h"
#include "tests/support/buffer.h"

namespace percept::test {
namespace {

using Point = std::complex<double>;

double cross(Point a, Point b) { return (std::conj(a) * b).imag(); }

Array scene(int count, double spread) {
  Array boxes = Array::random({count, 5}, DType::kFloat32, count);
  for (int i = 0; i < count; ++i) {
    for (int side = 0; side < 2; ++side)
      boxes(i, side) *= spread, boxes(i, 2 + side) = 1 + std::abs(boxes(i, 2 + side));
  }
  return boxes;
}

std::vector<Point> corners(const double* box) {
  std::vector<Point> points;
  for (const Point sign : {Point(1, 1), Point(-1, 1), Point(-1, -1), Point(1, -1)}) {
    points.push_back(Point(box[0], box[1]) +
                     std::polar(0.5, box[4]) * Point(sign.real() * box[2], sign.imag() * box[3]));
  }
  return points;
}

// By Sutherland and Hodgman's clipping.
double clipped_iou(const double* a, const double* b) {
  if (std::abs(a[0] - b[0]) + std::abs(a[1] - b[1]) > a[2] + a[3] + b[2] + b[3]) return 0;
  std::vector<Point> outline = corners(a);
  const std::vector<Point> window = corners(b);
  for (int edge = 0; edge < 4; ++edge) {
    const auto depth = [&](Point p) {
      return cross(window[(edge + 1) % 4] - window[edge], p - window[edge]);
    };
    std::vector<Point> left;
    for (std::size_t i = 0; i < outline.size(); ++i) {
      const Point p = outline[i], q = outline[(i + 1) % outline.size()];
      if (depth(p) >= 0) left.push_back(p);
      if (depth(p) * depth(q) < 0) left.push_back(p + (q - p) * depth(p) / (depth(p) - depth(q)));
    }
    outline = left;
  }
  double area = 0;
  for (std::size_t i = 0; i < outline.size(); ++i)
    area += cross(outline[i], outline[(i + 1) % outline.size()]) / 2;
  return area / (a[2] * a[3] + b[2] * b[3] - area);
}

TEST(Lidar, BoxIou) {
  Array a = scene(35, 2), b = scene(131, 2), expected({35, 131});
  for_each_index(expected.shape(), [&](const Shape& at) {
    expected(at[0], at[1]) = clipped_iou(&a(at[0], 0), &b(at[1], 0));
  });
  const Buffer rows(a.values()), columns(b.values());
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    const DeviceArray out(expected.shape(), dtype);
    TestContext context;
    dispatch::box_iou_stub(context, {rows.data(), columns.data(), out.view<2>()});
    EXPECT_TRUE(is_close(out.read(), expected, dtype));
  }
}

void check_nms(int count, int columns, bool labelled) {
  constexpr double kThreshold = 0.2;
  Array boxes = scene(count, columns == 5 ? 4 : 0.5);
  const auto labels = uniform<std::int64_t>(count, 1, labelled ? -1 : 0, labelled ? 2 : 1);
  std::vector<std::int64_t> order(count), kept;
  std::iota(order.rbegin(), order.rend(), 0);
  for (const std::int64_t i : order) {
    const auto suppresses = [&](std::int64_t j) {
      return labels[i] == labels[j] &&
             (columns == 5
                  ? clipped_iou(&boxes(i, 0), &boxes(j, 0)) > kThreshold
                  : std::hypot(boxes(i, 0) - boxes(j, 0), boxes(i, 1) - boxes(j, 1)) < kThreshold);
    };
    if (labels[i] >= 0 && std::ranges::none_of(kept, suppresses)) kept.push_back(i);
  }
  const std::int64_t total = std::ssize(kept);
  kept.resize(count, -1), kept.push_back(total);

  const DeviceArray shapes(boxes, DType::kFloat64, Layout::kGapped);
  dispatch::View<2> view = shapes.view<2>();
  view.size[1] = columns;
  const Buffer<std::int64_t> places(order), classes(labels), out(count + 1);
  const DeviceArray scores(Array({count}), DType::kFloat32);
  TestContext context;
  dispatch::nms_stub(context, {view, scores.view<1>(), places.data(),
                               labelled ? classes.data() : nullptr, kThreshold, out.data()});
  EXPECT_EQ(out.read(), kept);
}

TEST(Lidar, Nms) {
  check_nms(1, 5, false);
  check_nms(300, 5, false);
  check_nms(4200, 5, true);
  check_nms(4200, 2, false);
}

using Box = dispatch::Box<double>;

Box box_of(std::array<double, 5> row) {
  return dispatch::box_from([&](int i) { return row[i]; });
}

// With every box kept, and the strays before the others: the pairs that are compared for each box.
double pairs_for_each(int count, const std::vector<Box>& strays) {
  std::vector<Box> boxes = strays;
  const auto places = uniform<int>(2 * count, 1, 0, static_cast<int>(5 * std::sqrt(count)));
  for (int i = 0; i < count; ++i)
    boxes.push_back(box_of({double(places[2 * i]), double(places[2 * i + 1]), 4.5, 2, 0}));
  TestContext context;
  const cpu::Districts districts(boxes, context);
  std::vector<int> kept(districts.count());
  double pairs = 0;
  for (const Box& box : boxes) {
    const int home = districts.of(box);
    districts.any_around(box, home, [&](int district) { return pairs += kept[district], false; });
    districts.keep(box, home), ++kept[home];
  }
  return pairs / count;
}

TEST(Lidar, SuppressionStaysLinearWithStrays) {
  if (device_type() != dispatch::DeviceType::kCpu) GTEST_SKIP() << "only the CPU has districts";
  const Box far = box_of({1e9, -1e30, 4, 2, 0}), huge = box_of({0, 0, 1e6, 1e6, 1});
  for (const std::vector<Box>& strays : {std::vector<Box>{}, {far}, {huge}, {huge, far}}) {
    // Comparing with all would give half the count.
    for (const int count : {8192, 8 * 8192})
      EXPECT_LT(pairs_for_each(count, strays), 1024) << count;
  }
}

TEST(Lidar, RoughBoxesMissNoPairAndBoundTheirError) {
  std::mt19937 random(1);
  const auto within = [&](double limit) {
    return std::uniform_real_distribution(-limit, limit)(random);
  };
  const auto any_size = [&](double digits) { return std::pow(10, within(digits)); };
  const auto slight = [&] { return random() % 4 == 0 ? 0 : within(1e-4) * any_size(4); };
  int decided = 0;
  for (int i = 0; i < 100'000; ++i) {
    const double unit = any_size(i % 2 == 0 ? 1 : 12), x = unit * within(1) * any_size(8);
    const double length = unit * any_size(1), width = unit * any_size(i % 3), yaw = within(4);
    // Mostly with sides that are nearly parallel, and nearly in line or touching.
    const auto halves = [&] { return double(random() % 5) / 2 - 1 + slight(); };
    const Point shift = std::polar(1.0, yaw) * Point(length * halves(), width * halves());
    const double scale = i % 5 == 0 ? any_size(2) : 1 + slight() / 2;
    const Box a = box_of({x, -x, length, width, yaw});
    const Box b =
        box_of({x + shift.real(), shift.imag() - x, length * scale, width * scale,
                yaw + (i % 7 == 0 ? within(4) : double(random() % 4) * M_PI_2 + slight())});
    ASSERT_TRUE(!a.is_near(b) || rough(a).is_near(rough(b))) << i;
    const dispatch::RoughIou iou(rough(a), rough(b), float(b.x - a.x), float(b.y - a.y));
    ASSERT_FALSE(std::abs(iou.value - (a.is_near(b) ? iou_of(a, b) : 0)) > iou.error / 16) << i;
    decided += iou.error < 0.01;
  }
  EXPECT_GT(decided, 50'000);
}

}  // namespace
}  // namespace percept::test
