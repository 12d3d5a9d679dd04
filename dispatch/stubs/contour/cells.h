// The first coarsening of the pixel graph. The image is cut into cells as wide as the stencil's
// reach, and each cell into the parts that contours separate. A part becomes one node.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dispatch/stub.h"
#include "dispatch/stubs/contour/stencil.h"

namespace percept::dispatch {

inline constexpr int kCell = kReach;
inline constexpr int kParts = 4;

// The summed weights from a cell's parts to those of the cells at dy = 0 or 1 and dx = -1, 0 or 1.
struct CellLinks {
  float weights[kParts][2][3][kParts];
};

struct CellArgs : Affinity {
  float* degree;       // [H, W]: the sum of a pixel's 80 weights
  std::uint8_t* part;  // [H, W]; a cell's parts are numbered from 0 without gaps
  CellLinks* links;    // [cells]

  PERCEPT_HOST_DEVICE ImageSize cells() const {
    return {(height + kCell - 1) / kCell, (width + kCell - 1) / kCell};
  }

  // Needs `degree`. Seeds are chosen until each pixel has an ordinary link to one, and each pixel
  // joins the seed that it is linked to best.
  PERCEPT_HOST_DEVICE void split(int cell_y, int cell_x) const {
    constexpr float kOrdinary = 0.4F / (2 * kLinks);  // of the pixel's degree
    const int top = cell_y * kCell, left = cell_x * kCell;
    const int rows = std::min(height - top, int{kCell}),
              columns = std::min(width - left, int{kCell});
    float best[kCell][kCell];
    for (auto& row : best) {
      for (float& weight : row) weight = -1;
    }
    for (int seed = 0; seed < kParts; ++seed) {
      int seed_y = -1, seed_x = -1;
      float highest = -1;
      for (int y = 0; y < rows; ++y) {
        for (int x = 0; x < columns; ++x) {
          const float own = degree[index(top + y, left + x)];
          if (best[y][x] < kOrdinary * own && own > highest) highest = own, seed_y = y, seed_x = x;
        }
      }
      if (seed_y < 0) return;
      for (int y = 0; y < rows; ++y) {
        for (int x = 0; x < columns; ++x) {
          int dy = y - seed_y, dx = x - seed_x;
          if (dy * dy + dx * dx > kReach * kReach) dy -= dy / 4, dx -= dx / 4;  // opposite corners
          const float weight =
              dy == 0 && dx == 0 ? __builtin_inff() : between(top + seed_y, left + seed_x, dy, dx);
          if (weight <= best[y][x]) continue;
          best[y][x] = weight;
          part[index(top + y, left + x)] = static_cast<std::uint8_t>(seed);
        }
      }
    }
  }

  // Needs `part`.
  PERCEPT_HOST_DEVICE void link(int cell_y, int cell_x) const {
    const int top = cell_y * kCell, left = cell_x * kCell;
    CellLinks sums{};
    for (int plane = 0; plane < kLinks; ++plane) {
      const auto [dy, dx] = offset_of(plane);
      const float* source = weights + plane * pixels();
      const int first = std::max(left, -dx), end = std::min(left + kCell, width - std::max(dx, 0));
      for (int y = top; y < std::min(top + kCell, height - dy); ++y) {
        const int below = y + dy >= top + kCell;
        for (int x = first; x < end; ++x) {
          const int beside = (x + dx >= left) + (x + dx >= left + kCell);
          sums.weights[part[index(y, x)]][below][beside][part[index(y + dy, x + dx)]] +=
              source[index(y, x)];
        }
      }
    }
    links[cells().index(cell_y, cell_x)] = sums;
  }
};

PERCEPT_DECLARE_STUB(cells_stub, CellArgs);

}  // namespace percept::dispatch
