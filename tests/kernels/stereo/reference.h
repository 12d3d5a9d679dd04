// docs/stereo.md in plain loops.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <vector>

#include "tests/support/array.h"

namespace percept::test {

// cost is [H, W, D], and p2(y, x, y before, x before) the penalty of a jump.
inline Array path_sums(const Array& cost, double p1,
                       const std::function<double(int, int, int, int)>& p2, int paths) {
  const int height = static_cast<int>(cost.size(0)), width = static_cast<int>(cost.size(1)),
            depth = static_cast<int>(cost.size(2));
  Array sums(cost.shape());
  for (int way = 0; way < 9; ++way) {
    const int dy = way / 3 - 1, dx = way % 3 - 1;
    if (way == 4 || (paths == 4 && dy != 0 && dx != 0)) continue;
    Array path = cost;
    for (int i = 0; i < height * width; ++i) {
      const int y = dy < 0 ? height - 1 - i / width : i / width,
                x = dx < 0 ? width - 1 - i % width : i % width;
      if (y - dy < 0 || y - dy >= height || x - dx < 0 || x - dx >= width) continue;
      const double *before = &path(y - dy, x - dx, 0),
                   least = *std::min_element(before, before + depth);
      const double jump = least + p2(y, x, y - dy, x - dx);
      for (int d = 0; d < depth; ++d) {
        path(y, x, d) += std::min({before[d], before[std::max(d - 1, 0)] + p1,
                                   before[std::min(d + 1, depth - 1)] + p1, jump}) -
                         least;
      }
    }
    for (std::size_t i = 0; i < sums.values().size(); ++i) sums.values()[i] += path.values()[i];
  }
  return sums;
}

// Reads outside repeat the edge.
template <class T>
struct Plane {
  Plane(int rows, int columns, const std::function<T(int, int)>& value)
      : height(rows), width(columns) {
    for (int i = 0; i < height * width; ++i) values.push_back(value(i / width, i % width));
  }
  T operator()(int y, int x) const {
    return values[std::clamp(y, 0, height - 1) * width + std::clamp(x, 0, width - 1)];
  }

  int height, width;
  std::vector<T> values;
};

inline Plane<int> greys_of(const std::uint8_t* image, int channels, int height, int width) {
  const Plane<int> luma(height, width, [&](int y, int x) {
    const auto level = [&](int channel) {
      return 257 * image[(channel % channels * height + y) * width + x];
    };
    return (77 * level(0) + 150 * level(1) + 29 * level(2)) / 256;
  });
  const auto sampled_mean = [&](const auto& of) {
    std::int64_t sum = 0;
    for (int i = 0; i < 8192; ++i) {
      sum += of(luma(i * height / 8192,
                     static_cast<int>(std::fmod(std::ldexp(2654435769.0 * i, -32), 1) * width)));
    }
    return static_cast<int>(sum / 8192);
  };
  const int mean = sampled_mean([](int value) { return value; });
  const float gain =
      1600 / static_cast<float>(
                 std::max(16, sampled_mean([&](int value) { return std::abs(value - mean); })));
  return {height, width, [&](int y, int x) {
            return std::clamp(static_cast<int>(gain * static_cast<float>(luma(y, x) - mean)),
                              -32000, 32000);
          }};
}

struct Matched {
  std::vector<float> disparity;
  std::vector<std::uint8_t> valid;
};

inline Matched matched(const Plane<int>& left, const Plane<int>& right, int lowest, int depth,
                       int paths, bool fill) {
  const int height = left.height, width = left.width;
  const auto brightness = [](int grey) {
    return std::clamp(std::floor(grey / 64.0), -128.0, 127.0);
  };
  const auto census_of = [&](const Plane<int>& grey) {
    return Plane<std::uint64_t>(height, width, [&](int y, int x) {
      std::uint64_t bits = 0;
      for (int dy = -3; dy <= 3; ++dy) {
        for (int dx = -4; dx <= 4; ++dx)
          bits = 2 * bits + ((dy + dx) % 2 != 0 && grey(y + dy, x + dx) + 52 < grey(y, x));
      }
      return bits;
    });
  };
  const Plane<std::uint64_t> mine = census_of(left), theirs = census_of(right);
  Array cost({height, width, depth});
  for (int i = 0; i < height * width * depth; ++i) {
    const int y = i / depth / width, x = i / depth % width, other = x - lowest - i % depth;
    cost.values()[i] =
        __builtin_popcountll(mine(y, x) ^ theirs(y, other)) +
        std::min(6.0, std::abs(brightness(left(y, x)) - brightness(right(y, other))));
  }
  Array sums = path_sums(
      cost, 14,
      [&](int y, int x, int v, int u) {
        return std::max(24.0, 85 - 5 * std::abs(brightness(left(y, x)) - brightness(left(v, u))));
      },
      paths);

  const Plane<int> best(height, width, [&](int y, int x) {
    return static_cast<int>(std::min_element(&sums(y, x, 0), &sums(y, x, 0) + depth) -
                            &sums(y, x, 0));
  });
  const Plane<std::uint8_t> checked(height, width, [&](int y, int x) {
    const int match = x - lowest - best(y, x);
    std::pair rival(sums(y, x, best(y, x)), best(y, x));
    for (int u = 0; u < width; ++u) {
      if (u - lowest - best(y, u) == match)
        rival = std::min(rival, {sums(y, u, best(y, u)), best(y, u)});
    }
    return match >= 4 && match < width - 4 && std::abs(rival.second - best(y, x)) <= 1;
  });

  Matched result;
  const Plane<float> voted(height, width, [&](int y, int x) {
    double votes = 0, moment = 0, weights = 0;
    for (int i = 0; i < 25; ++i) {
      const int v = std::clamp(y + i / 5 - 2, 0, height - 1),
                u = std::clamp(x + i % 5 - 2, 0, width - 1), d = best(v, u);
      if (!checked(v, u) || std::abs(d - best(y, x)) > 1) continue;
      double weight = 1;
      if (d > 0 && d < depth - 1) {
        weight +=
            2 * (std::max({cost(v, u, d - 1), cost(v, u, d), cost(v, u, d + 1)}) - cost(v, u, d));
        moment += cost(v, u, d - 1) - cost(v, u, d + 1);
      }
      ++votes, moment += weight * (d - best(y, x)), weights += weight;
    }
    result.valid.push_back(checked(y, x) && votes >= 17);
    const float shift = std::clamp(static_cast<float>(moment / std::max(weights, 1.0)), -1.F, 1.F);
    return std::clamp(static_cast<float>(lowest + best(y, x)) + shift, static_cast<float>(lowest),
                      static_cast<float>(lowest + depth - 1));
  });
  const Plane<float> filled(height, width, [&](int y, int x) {
    std::vector<float> nearest;
    for (const int step : {-1, 1}) {
      int u = x;
      while (u >= 0 && u < width && !result.valid[y * width + u]) u += step;
      if (u >= 0 && u < width) nearest.push_back(voted(y, u));
    }
    return nearest.empty() ? voted(y, x) : std::min(nearest.front(), nearest.back());
  });
  result.disparity = Plane<float>(height, width, [&](int y, int x) {
                       if (result.valid[y * width + x]) return voted(y, x);
                       std::vector<float> column;
                       for (int dy = -8; dy <= 8; dy += 2) column.push_back(filled(y + dy, x));
                       std::sort(column.begin(), column.end());
                       return fill ? column[4] : std::numeric_limits<float>::quiet_NaN();
                     }).values;
  return result;
}

}  // namespace percept::test
