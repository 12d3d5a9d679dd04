// The lookups that the kernel tests run, and their float64 reference, which interpolates the
// features before it multiplies: the kernels do the opposite.
#pragma once

#include <cmath>
#include <ostream>
#include <vector>

#include "dispatch/stubs/cost_volume/lookup.h"
#include "tests/support/array.h"

namespace percept::test {

using dispatch::Anchor;

struct LookupCase {
  const char* name;
  int channels = 24, height = 11, width = 19;
  int radius_y = 4, radius_x = 4, dilation = 1;
  bool bilinear = true;
  Anchor anchor = Anchor::kOffset;
  int levels = 1;
  double deviation = 1;  // of the positions, in pixels
  bool hostile = false;  // with NaN, infinite and huge positions
  Layout layout = Layout::kContiguous;

  friend void PrintTo(const LookupCase& c, std::ostream* out) { *out << c.name; }
};

inline const LookupCase kLookupCases[] = {
    {.name = "Smooth"},
    {.name = "ChannelsLast", .channels = 32, .layout = Layout::kChannelsLast},
    {.name = "ChannelsLastWithTail", .channels = 13, .layout = Layout::kChannelsLast},
    {.name = "Gapped", .channels = 5, .layout = Layout::kGapped},
    {.name = "WholeVectors", .channels = 40, .height = 8, .width = 16},
    {.name = "OneChannel", .channels = 1},
    {.name = "Deep", .channels = 275, .height = 7, .width = 9, .radius_y = 2, .radius_x = 2},
    {.name = "OnePixel", .height = 1, .width = 1},
    {.name = "Wide", .channels = 3, .height = 3, .width = 133},
    {.name = "Nearest", .bilinear = false},
    {.name = "OneTap", .radius_y = 0, .radius_x = 0},
    {.name = "Dilated", .radius_y = 2, .radius_x = 5, .dilation = 3},
    {.name = "DilatedNearest", .radius_y = 3, .radius_x = 1, .dilation = 2, .bilinear = false},
    {.name = "ManyPanes", .channels = 3, .radius_y = 9, .radius_x = 10},
    {.name = "OneRow",
     .channels = 9,
     .width = 70,
     .radius_y = 0,
     .radius_x = 70,
     .bilinear = false},
    {.name = "Rough", .channels = 9, .height = 25, .width = 33, .deviation = 5},
    {.name = "Scattered",
     .channels = 17,
     .height = 33,
     .width = 45,
     .radius_y = 1,
     .deviation = 15},
    {.name = "Hostile", .hostile = true},
    {.name = "HostileNearest", .bilinear = false, .hostile = true},
    {.name = "Flow",
     .channels = 16,
     .height = 15,
     .width = 15,
     .anchor = Anchor::kFlow,
     .levels = 5},
    {.name = "Stereo",
     .height = 5,
     .width = 70,
     .radius_y = 0,
     .anchor = Anchor::kStereo,
     .levels = 4},
};

struct LookupProblem {
  static constexpr int kBatch = 2;
  static constexpr double kScale = 0.375;

  LookupCase c;
  Array f1, position;
  std::vector<Array> levels;
  std::vector<DeviceArray> on_device;
  dispatch::LookupInputs inputs{};

  LookupProblem(const LookupCase& lookup, DType dtype)
      : c(lookup),
        f1(Array::random({kBatch, c.channels, c.height, c.width}, dtype, 1)),
        position(Array::random({kBatch, 2, c.height, c.width}, DType::kFloat32, 2)) {
    const DType position_type = dtype == DType::kFloat64 ? dtype : DType::kFloat32;
    for_each_pixel([&](int b, int y, int x) {
      const bool absolute = c.anchor != Anchor::kOffset;
      for (const int axis : {0, 1}) {
        const double base = !absolute ? 0 : axis == 0 ? x : y;
        position(b, axis, y, x) =
            rounded_to(position_type, base + c.deviation * position(b, axis, y, x));
      }
    });
    if (c.hostile) {
      std::size_t at = 3;
      for (const double value : {double{NAN}, 1e30, -1e30, 3e9, -0x1p30, 0x1p30 - 64, 0.5, -0.5,
                                 -1.0, double{INFINITY}, -double{INFINITY}, double{NAN}}) {
        position.values().at(at += 41) = rounded_to(position_type, value);
      }
    }
    const auto upload = [&](const Array& array, DType type) {
      return on_device.emplace_back(array, type, c.layout).view<4>();
    };
    for (int l = 0; l < c.levels; ++l) {
      const int height = c.anchor == Anchor::kStereo ? c.height : (c.height + 2) >> l;
      const int width = c.anchor == Anchor::kOffset ? c.width + 3 : c.width >> l;
      levels.push_back(Array::random({kBatch, c.channels, height, width}, dtype, 3 + l));
      inputs.levels[l] = upload(levels.back(), dtype);
    }
    inputs.f1 = upload(f1, dtype);
    inputs.level_count = c.levels;
    inputs.position = upload(position, position_type);
    inputs.window =
        dispatch::Window::centred(c.anchor, c.radius_y, c.radius_x, c.dilation, c.bilinear);
    inputs.scale = kScale;
  }

  Shape out_shape() const {
    return {kBatch, c.levels, 2 * c.radius_y + 1, 2 * c.radius_x + 1, c.height, c.width};
  }

  template <class Body>
  void for_each_pixel(const Body& body) const {
    for (int b = 0; b < kBatch; ++b) {
      for (int y = 0; y < c.height; ++y) {
        for (int x = 0; x < c.width; ++x) body(b, y, x);
      }
    }
  }

  struct Tap {
    int b, level, i, j, y, x;
    double sy, sx;  // where it samples the level
    bool is_nan() const { return std::isnan(sy) || std::isnan(sx); }
  };

  template <class Body>
  void for_each_tap(const Body& body) const {
    for_each_pixel([&](int b, int y, int x) {
      for (int l = 0; l < c.levels; ++l) {
        double cx = std::ldexp(position(b, 0, y, x), -l), cy = std::ldexp(position(b, 1, y, x), -l);
        if (!c.bilinear) cx = std::floor(cx + 0.5), cy = std::floor(cy + 0.5);
        if (c.anchor == Anchor::kOffset) cx += x, cy += y;
        if (c.anchor == Anchor::kStereo) cy = y;
        for (int i = 0; i <= 2 * c.radius_y; ++i) {
          for (int j = 0; j <= 2 * c.radius_x; ++j) {
            body(Tap{b, l, i, j, y, x, cy + (i - c.radius_y) * c.dilation,
                     cx + (j - c.radius_x) * c.dilation});
          }
        }
      }
    });
  }

  struct Corner {
    int y, x;
    double weight_y, weight_x, slope_y, slope_x;
  };

  // The tap's neighbours that lie in its level.
  std::vector<Corner> corners(const Tap& tap) const {
    const Array& level = levels[tap.level];
    std::vector<Corner> found;
    for (const int down : {0, 1}) {
      for (const int right : {0, 1}) {
        const double y = std::floor(tap.sy) + down, x = std::floor(tap.sx) + right;
        if (!(y >= 0 && y < double(level.size(2)) && x >= 0 && x < double(level.size(3)))) continue;
        found.push_back({int(y), int(x), 1 - std::abs(tap.sy - y), 1 - std::abs(tap.sx - x),
                         2.0 * down - 1, 2.0 * right - 1});
      }
    }
    return found;
  }

  Array reference() const {
    Array out(out_shape());
    for_each_tap([&](const Tap& t) {
      const std::vector<Corner> around = corners(t);
      double sum = t.is_nan() ? NAN : 0;
      for (int ch = 0; ch < c.channels; ++ch) {
        double sample = 0;
        for (const Corner& k : around) {
          sample += k.weight_y * k.weight_x * levels[t.level](t.b, ch, k.y, k.x);
        }
        sum += f1(t.b, ch, t.y, t.x) * sample;
      }
      out(t.b, t.level, t.i, t.j, t.y, t.x) = kScale * sum;
    });
    return out;
  }
};

}  // namespace percept::test
