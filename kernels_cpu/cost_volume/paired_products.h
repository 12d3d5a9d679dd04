// The shifted products of bfloat16 with dense rows, without widening it.
//
// A task is a pair of rows (rows.h), whose channels it packs as pairs (bfloat16/pairs.h). They meet
// each row of f2 on AMX (band_products.h), or else on vectors.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "kernels_cpu/bfloat16/pairs.h"
#include "kernels_cpu/cost_volume/band_products.h"
#include "kernels_cpu/cost_volume/rows.h"

namespace percept::cpu {

// A register block is a vector of pixels of each row by nine shifts. A row of f2 is [pair][point]
// between margins, so that any load that overlaps the image is safe.
class LaneProducts {
 public:
  explicit LaneProducts(const dispatch::ShiftedProductsArgs& args)
      : shifts_(args.shifts.x),
        width_(static_cast<int>(args.f1.size[3])),
        pairs_(dispatch::ceil_div(args.f1.size[1], 2)),
        padded_(padded_pairs(args.f1)),
        pitch_(dispatch::round_up(width_, kTileSide) + kTileSide),
        shift_stride_(args.out.stride[2]),
        scale_(static_cast<float>(args.scale)) {}

  std::int64_t pairs() const { return pairs_; }  // that it reads
  static std::int64_t scratch() { return 0; }
  std::int64_t row_size() const { return pairs_ * pitch_ + kTileSide; }

  void pack(const dispatch::View<4>& f2, std::int64_t batch, int y, float* row) const {
    pair_rows(f2, batch, y, pairs_, row + kTileSide, pitch_, kTileSide);
  }

  struct Worker {
    Worker(const LaneProducts&, float*) {}
  };

  // f1[r] is [vector][pair][pixel], and out[r] the start of its shift 0.
  template <int Rows>
  void run(Worker&, const float* const* f1, const float* f2, BFloat16* const* out) const {
    for (int first = 0; first < shifts_.count; first += kShifts) {
      for (int x = 0; x < width_; x += kTileSide) block<Rows>(f1, f2 + kTileSide, out, first, x);
    }
  }

 private:
  static constexpr int kShifts = 9;

  template <int Rows>
  PERCEPT_INLINE void block(const float* const* f1, const float* f2, BFloat16* const* out,
                            int first, int x) const {
    const int count = std::min(kShifts, shifts_.count - first);
    const int column = x + shifts_[first], step = shifts_.step;
    std::int64_t columns[kShifts];
    unroll<kShifts>(
        [&](auto s) { columns[s] = std::clamp(column + s * step, -kTileSide, width_); });
    Vec<float> sums[kShifts * Rows];
    unroll<kShifts * Rows>([&](auto i) { sums[i] = Vec<float>(0); });
    const std::int64_t begin = x * padded_, end = begin + pairs_ * kTileSide;
    for (std::int64_t at = begin; at < end; at += kTileSide, f2 += pitch_) {
      Vec<float> pixels[Rows];
      unroll<Rows>([&](auto row) { pixels[row] = load(f1[row] + at); });
      unroll<kShifts>([&](auto s) {
        const Vec<float> shifted = load(f2 + columns[s]);
        unroll<Rows>([&](auto row) {
          sums[s * Rows + row] = pair_mul_add(pixels[row], shifted, sums[s * Rows + row]);
        });
      });
    }

    const std::int64_t stride = shift_stride_;
    const Vec<float> scale(scale_);
    const auto for_each_sum = [&](const auto& body) __attribute__((always_inline)) {
      unroll<Rows>([&](auto row) __attribute__((always_inline)) {
        BFloat16* target = out[row] + first * stride + x;
        unroll<kShifts>([&](auto s) __attribute__((always_inline)) {
          if (s >= count) return;
          __builtin_prefetch(target + 64, 1);  // too many rows for the hardware to follow
          body(target, sums[s * Rows + row] * scale, column + s * step);
          target = stepped(target, stride);
        });
      });
    };
    if (column >= 0 && std::max(column + (count - 1) * step, x) + kTileSide <= width_) [[likely]] {
      return for_each_sum([](BFloat16* target, Vec<float> v, int) { store_narrowed(target, v); });
    }
    for_each_sum([&](BFloat16 * target, Vec<float> v, int point) __attribute__((always_inline)) {
      store_narrowed(target, keep_lanes(v, -point, width_ - point), width_ - x);
    });
  }

  dispatch::ShiftAxis shifts_;
  int width_;
  std::int64_t pairs_, padded_, pitch_, shift_stride_;
  float scale_;
};

template <class Products>
void paired_products_by(const dispatch::ShiftedProductsArgs& args, dispatch::Context& context) {
  const dispatch::ShiftAxis vertical = args.shifts.y;
  const std::int64_t height = args.f1.size[2], width = args.f1.size[3];
  const std::int64_t pairs = padded_pairs(args.f1);
  const std::int64_t f1_size = dispatch::round_up(width, kTileSide) * pairs;
  const Products products(args);

  const RowPairs order(args.f1, vertical);
  Tasks tasks(context, order.count(), args.out.numel() / order.count() * pairs);
  // Each worker keeps its most recent rows of f2. Those of one task have a slot each.
  const auto slots =
      std::min<std::int64_t>(vertical.count + 1, dispatch::ceil_div(height, vertical.step));
  const auto held = tasks.scratch<std::int64_t>(slots);
  const auto memory =
      tasks.scratch<float>(2 * f1_size + slots * products.row_size() + products.scratch());
  std::fill(held[0], held[tasks.workers()], -1);

  tasks.run([&](std::int64_t task, int worker) {
    const RowPair rows = order[task];
    if (rows.count == 0) return;
    float* const f1[] = {memory[worker], memory[worker] + f1_size};
    float* const cache = f1[1] + f1_size;
    typename Products::Worker state(products, cache + slots * products.row_size());
    for (int row = 0; row < rows.count; ++row)
      pair_rows(args.f1, rows.batch, rows[row], products.pairs(), f1[row], kTileSide,
                kTileSide * pairs);
    // Row t of f2 is shift t of the upper row and shift t - 1 of the lower.
    for (int t = 0; t < vertical.count + rows.count - 1; ++t) {
      const int y = rows.y + vertical[t];
      const int first = t < vertical.count ? 0 : 1, last = std::min(t, rows.count - 1);
      BFloat16* const out[] = {args.out.at<BFloat16>(rows.batch, t - first, 0, rows[first]),
                               args.out.at<BFloat16>(rows.batch, t - last, 0, rows[last])};
      if (y < 0 || y >= height) {
        for (int row = 0; row <= last - first; ++row) {
          for (int j = 0; j < args.shifts.x.count; ++j)
            std::fill_n(out[row] + j * args.out.stride[2], width, BFloat16{});
        }
        continue;
      }
      const std::int64_t slot = y / vertical.step % slots, name = rows.batch * height + y;
      float* f2 = cache + slot * products.row_size();
      if (std::exchange(held[worker][slot], name) != name)
        products.pack(args.f2, rows.batch, y, f2);
      first == last ? products.template run<1>(state, f1 + first, f2, out)
                    : products.template run<2>(state, f1, f2, out);
    }
  });
}

// It needs dense rows, and a result in bfloat16 for every pixel.
PERCEPT_INLINE bool suits_paired_products(const dispatch::ShiftedProductsArgs& args) {
  return unit_for(args.out.dtype) != BFloat16Unit::kNone && args.f1.stride[3] == 1 &&
         args.f2.stride[3] == 1 && args.out.stride[4] == 1 && !args.stride.skips();
}

inline void paired_products(const dispatch::ShiftedProductsArgs& args, dispatch::Context& context) {
  BandProducts::suits(args) ? paired_products_by<BandProducts>(args, context)
                            : paired_products_by<LaneProducts>(args, context);
}

}  // namespace percept::cpu
