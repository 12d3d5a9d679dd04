// Separable resampling on the CPU. A task makes a band of the out's rows, for all channels if those
// are innermost and else for one. Each row of the input that it needs is resampled along its length
// once, and kept while the next rows need it. A row of the out is a weighted sum of those.
#include "kernels_common/layers/resample.h"

#include <algorithm>

#include "kernels_cpu/layers/block.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {
namespace {

using dispatch::resample_stub;
using dispatch::ResampleArgs;
using V = Vec<float>;

constexpr int kMostTaps = ResampleArgs::kMostTaps;
constexpr int kBandsPerThread = 4;  // neighbouring bands repeat some rows, so they are few

// The taps of one place that are inside the input.
struct Taps {
  int count;
  int index[kMostTaps];
  float weight[kMostTaps];

  static Taps of(const ResampleArgs::Table& table, std::int64_t place, std::int64_t size) {
    Taps taps{};
    for (std::int64_t i = place * table.taps; i < (place + 1) * table.taps; ++i) {
      if (table.indices[i] < 0 || table.indices[i] >= size) continue;
      taps.index[taps.count] = table.indices[i], taps.weight[taps.count++] = table.weights[i];
    }
    return taps;
  }
};

// to[i] = the sum of weight * from[index][i] over the taps, for i below `count`.
PERCEPT_INLINE void blend(const Taps& taps, FloatRows from, std::int64_t count, float* to) {
  // The usual counts are unrolled, so that the taps stay in registers.
  const auto blend_these = [&](auto tap_count) __attribute__((always_inline)) {
    const float* rows[kMostTaps];
    float weights[kMostTaps];
    for (int k = 0; k < tap_count; ++k) rows[k] = from[taps.index[k]], weights[k] = taps.weight[k];
    if (count >= kLanes<float>) {
      return cover_with_vectors(count, [&](std::int64_t i) {
        V sum(0);
        for (int k = 0; k < tap_count; ++k) sum = mul_add(V(weights[k]), load(rows[k] + i), sum);
        store(to + i, sum);
      });
    }
    for (std::int64_t i = 0; i < count; ++i) {
      float sum = 0;
      for (int k = 0; k < tap_count; ++k) sum += weights[k] * rows[k][i];
      to[i] = sum;
    }
  };
  if (taps.count == 1) return blend_these(std::integral_constant<int, 1>{});
  if (taps.count == 2) return blend_these(std::integral_constant<int, 2>{});
  if (taps.count == 3) return blend_these(std::integral_constant<int, 3>{});
  blend_these(taps.count);
}

[[gnu::noinline]] void resample_row(const Taps* columns, std::int64_t width, FloatRows pixels,
                                    std::int64_t channels, float* to) {
  if (channels == 1) {
    for (std::int64_t x = 0; x < width; ++x) blend(columns[x], pixels, 1, to + x);
  } else {
    for (std::int64_t x = 0; x < width; ++x) blend(columns[x], pixels, channels, to + x * channels);
  }
}

// The rows of `target` are pixels. Float32 is written where it belongs.
[[gnu::noinline]] void write_row(const Taps& taps, FloatRows from, const Block& target,
                                 float* packed, void* spare) {
  const std::int64_t width = target.rows, channels = target.columns;
  const FloatRows pixels{static_cast<float*>(target.data), target.row_stride};
  if (target.dtype == dispatch::DType::kFloat32 && pixels.pitch == channels &&
      (channels == 1 || target.stride == 1)) {
    blend(taps, from, width * channels, pixels.data);
  } else if (target.has_float_vectors()) {
    for (std::int64_t x = 0; x < width; ++x)
      blend(taps, {from.data + x * channels, from.pitch}, channels, pixels[x]);
  } else {
    blend(taps, from, width * channels, packed);
    write_block(target, packed, spare);
  }
}

void resample(const ResampleArgs& args, dispatch::Context& context) {
  const dispatch::View<4>&input = args.input, &out = args.out;
  const std::int64_t height = out.size[2], width = out.size[3];
  const std::int64_t channels = out.stride[1] < out.stride[3] ? out.size[1] : 1;
  const std::int64_t planes = out.size[0] * out.size[1] / channels;
  const std::int64_t band = dispatch::ceil_div(
      height, dispatch::ceil_div(std::int64_t{kBandsPerThread} * context.thread_count(), planes));
  const std::int64_t bands = dispatch::ceil_div(height, band);

  Taps* columns = context.scratch<Taps>(width);
  for (std::int64_t x = 0; x < width; ++x) columns[x] = Taps::of(args.columns, x, input.size[3]);

  Tasks tasks(context, planes * bands, band * width * channels * args.rows.taps);
  const std::int64_t pitch =
      dispatch::round_up(std::max(width, input.size[3]) * channels, kLanes<float>);
  const auto memory = tasks.scratch<float>((2 + args.rows.taps) * pitch);
  tasks.run([&](std::int64_t task, int worker) {
    float *packed = memory[worker], *spare = packed + pitch;
    const FloatRows kept{spare + pitch, pitch};
    int kept_rows[kMostTaps];
    std::ranges::fill(kept_rows, -1);

    const std::int64_t image = task / bands * channels / out.size[1];
    const std::int64_t channel = task / bands * channels % out.size[1];
    const auto row_of = [&](const dispatch::View<4>& map, std::int64_t y) {
      const std::int64_t offset =
          image * map.stride[0] + channel * map.stride[1] + y * map.stride[2];
      return Block{map.at<char>() + offset * element_size(map.dtype),
                   map.dtype,
                   map.size[3],
                   channels,
                   map.stride[3],
                   map.stride[1]};
    };
    const std::int64_t top = task % bands * band;
    for (std::int64_t y = top; y < std::min(top + band, height); ++y) {
      const Taps rows = Taps::of(args.rows, y, input.size[2]);
      const auto is_needed = [&](int row) {
        return std::count(rows.index, rows.index + rows.count, row) > 0;
      };
      Taps slots = rows;
      for (int k = 0; k < rows.count; ++k) {
        int* slot = std::ranges::find(kept_rows, rows.index[k]);
        if (slot == std::end(kept_rows)) {
          slot = std::ranges::find_if_not(kept_rows, is_needed);
          *slot = rows.index[k];
          resample_row(columns, width, FloatRows::of(row_of(input, *slot), packed, spare), channels,
                       kept[slot - kept_rows]);
        }
        slots.index[k] = static_cast<int>(slot - kept_rows);
      }
      write_row(slots, kept, row_of(out, y), packed, spare);
    }
  });
}

}  // namespace

PERCEPT_REGISTER_CPU(resample_stub, resample);

}  // namespace percept::cpu
