// Dot products at fixed shifts on the CPU.
//
// For a pair of rows (rows.h) and one row of f2, a register block is one vector of pixels of both
// rows by several horizontal shifts, summed over the channels: seven loads feed ten multiply-adds.
#include "dispatch/stubs/cost_volume/shifted_products.h"

#include "kernels_cpu/cost_volume/paired_products.h"
#include "kernels_cpu/cost_volume/rows.h"
#include "kernels_cpu/storage.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {
namespace {

using dispatch::Context;
using dispatch::shifted_products_stub;
using dispatch::ShiftedProductsArgs;

struct Tile {
  int left, right;  // columns; `left` starts a vector
};

// One row of f2 against one or two rows of f1, which are packed as [vector][channel][row][lane].
template <class Stored, class Real = RealOf<Stored>>
struct RowProducts {
  const dispatch::ShiftAxis shifts;
  const int width;
  const std::int64_t channels, channel_pitch, shift_stride;
  const Real scale;

  // `f2` is null for a row outside the image. out[r] is the start of shift 0 of row r.
  template <int Rows>
  void run(const Real* f1, const Real* f2, Stored* const* out) const {
    constexpr int kShifts = Rows == 2 && kRegisters == 16 ? 5 : 9;
    const int pixels = tile_pixels();
    for (int left = 0; left < width; left += pixels) {
      const Tile tile{left, std::min(left + pixels, width)};
      const auto [begin, end] =
          f2 != nullptr ? overlapping(shifts, tile.left, tile.right, width) : std::pair(0, 0);
      for (int row = 0; row < Rows; ++row) {
        for (int j = 0; j < begin; ++j) clear(out[row] + j * shift_stride, tile);
        for (int j = end; j < shifts.count; ++j) clear(out[row] + j * shift_stride, tile);
      }
      // Blocks of the two largest sizes cover most counts with few repeats: 9 is 5 + 4.
      for (int first = begin; first < end;) {
        const bool large = (end - first) % kShifts == 0 || end - first >= kShifts * (kShifts - 1);
        first += large ? sweep<Rows, kShifts>(f1, f2, out, tile, first, end)
                       : sweep<Rows, kShifts - 1>(f1, f2, out, tile, first, end);
      }
    }
  }

  // As many as keep their channels in the L1 cache. The planes of the result often share one set of
  // it, so a few are written across the tile before the next few are begun.
  int tile_pixels() const {
    constexpr std::int64_t kVectors = 8192 / sizeof(Vec<Real>);
    return static_cast<int>(std::max<std::int64_t>(kVectors / channels, 1)) * kLanes<Real>;
  }

  void clear(Stored* row, Tile tile) const {
    for (int x = tile.left; x < tile.right; x += kLanes<Real>)
      store(row + x, Vec<Real>(0), width - x);
  }

  // Does the shifts from `first` on, and returns how many. Those from `end` on repeat the last.
  template <int Rows, int Shifts>
  PERCEPT_INLINE int sweep(const Real* f1, const Real* f2, Stored* const* out, Tile tile, int first,
                           int end) const {
    const int count = std::min(Shifts, end - first);
    int offsets[Shifts];
    unroll<Shifts>([&](auto s) { offsets[s] = shifts[std::min(first + s, end - 1)]; });
    for (int x = tile.left; x < tile.right; x += kLanes<Real>) {
      const bool whole = count == Shifts && x + offsets[0] >= 0 &&
                         x + std::max(offsets[Shifts - 1], 0) + kLanes<Real> <= width;
      std::int64_t columns[Shifts];
      unroll<Shifts>([&](auto s) { columns[s] = x + offsets[s]; });
      if (!whole) {  // a shift that the tile needs may take this vector past the row's margins
        unroll<Shifts>(
            [&](auto s) { columns[s] = std::clamp(x + offsets[s], -kLanes<Real>, width); });
      }
      Vec<Real> sums[Shifts * Rows];
      block<Rows>(f1 + 2 * channels * x, f2, columns, sums);

      const std::int64_t stride = shift_stride, at = first * stride + x;
      if (whole) [[likely]] {
        const Vec<Real> factor(scale);
        unroll<Shifts * Rows>([&](auto i) {
          Stored* target = out[i % Rows] + at + i / Rows * stride;
          // There are more rows being written than the hardware can follow.
          __builtin_prefetch(target + 128 / sizeof(Stored), 1);
          store(target, sums[i] * factor);
        });
      } else {
        Vec<Real> results[Shifts * Rows];
        unroll<Shifts * Rows>([&](auto i) { results[i] = sums[i] * scale; });
        for (int i = 0; i < count * Rows; ++i) {
          const int column = x + offsets[i / Rows];
          store(out[i % Rows] + at + i / Rows * stride,
                keep_lanes(results[i], -column, width - column), width - x);
        }
      }
    }
    return count;
  }

  // The sums over the channels, as [shift][row].
  template <int Rows, int Shifts>
  PERCEPT_INLINE void block(const Real* f1, const Real* f2, const std::int64_t (&columns)[Shifts],
                            Vec<Real>* sums) const {
    unroll<Shifts * Rows>([&](auto i) { sums[i] = Vec<Real>(0); });
    for (const Real* last = f2 + channels * channel_pitch; f2 != last; f2 += channel_pitch) {
      Vec<Real> pixels[Rows];
      unroll<Rows>([&](auto row) { pixels[row] = load(f1 + row * kLanes<Real>); });
      unroll<Shifts>([&](auto s) {
        const Vec<Real> shifted = in_register(load(f2 + columns[s]));
        unroll<Rows>([&](auto row) {
          sums[s * Rows + row] = mul_add(pixels[row], shifted, sums[s * Rows + row]);
        });
      });
      f1 += 2 * kLanes<Real>;
    }
  }
};

template <class Stored>
void shifted_products_of(const ShiftedProductsArgs& args, Context& context) {
  using Real = RealOf<Stored>;
  const dispatch::ShiftAxis vertical = args.shifts.y;
  const std::int64_t channels = args.f1.size[1];
  const auto height = static_cast<int>(args.f1.size[2]), width = static_cast<int>(args.f1.size[3]);

  const RowPairs pairs(args.f1, vertical);
  Tasks tasks(context, pairs.count(), args.out.numel() / pairs.count() * channels);
  const RowCache<Real> cache(args.f2, vertical, tasks);
  const auto packed = tasks.scratch<Real>(2 * channels * cache.channel_pitch());
  const RowProducts<Stored> products{args.shifts.x,      width,
                                     channels,           cache.channel_pitch(),
                                     args.out.stride[2], static_cast<Real>(args.scale)};
  tasks.run([&](std::int64_t task, int worker) {
    const RowPair pair = pairs[task];
    if (pair.count == 0) return;
    for (int row = 0; row < pair.count; ++row) {
      widen_rows(args.f1, pair.batch, pair[row], packed[worker] + row * kLanes<Real>,
                 2 * kLanes<Real>, 2 * channels * kLanes<Real>);
    }
    // Row t of f2 is shift t of the upper row and shift t - 1 of the lower.
    for (int t = 0; t < vertical.count + pair.count - 1; ++t) {
      const int y = pair.y + vertical[t];
      const Real* f2 = 0 <= y && y < height ? cache.row(worker, pair.batch, y) : nullptr;
      const int first = t < vertical.count ? 0 : 1, last = std::min(t, pair.count - 1);
      Stored* const out[] = {args.out.at<Stored>(pair.batch, t - first, 0, pair[first]),
                             args.out.at<Stored>(pair.batch, t - last, 0, pair[last])};
      const Real* f1 = packed[worker] + first * kLanes<Real>;
      first == last ? products.template run<1>(f1, f2, out) : products.template run<2>(f1, f2, out);
    }
  });
}

void shifted_products(const ShiftedProductsArgs& args, Context& context) {
  if (suits_paired_products(args)) return paired_products(args, context);
  with_stored(args.f1.dtype,
              [&]<class Stored>(Stored) { shifted_products_of<Stored>(args, context); });
}

}  // namespace

PERCEPT_REGISTER_CPU(shifted_products_stub, shifted_products);

}  // namespace percept::cpu
