// The gradients of batch norm on the CPU, in one pass.
//
// The tensor is a matrix. A column is a plane, or with channels last one element, and a row is then
// enough pixels to be whole vectors. A task is a band of rows by a block of columns. It leaves its
// own sums for the weight and the bias, which are added in order, so the threads change no bit.
#include <algorithm>
#include <numeric>

#include "kernels_common/norm/batch_norm.h"
#include "kernels_cpu/norm/affine.h"
#include "kernels_cpu/norm/runs.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {
namespace {

using dispatch::batch_norm_backward_stub;
using dispatch::BatchNormBackwardArgs;
using dispatch::ceil_div;

// Of one column. Longer sums are continued in double.
constexpr std::int64_t kBandElements = 256, kLongestSum = 4096;
constexpr std::int64_t kTaskElements = 1 << 16;

struct Tile {
  std::int64_t top, bottom, first, last;  // rows and columns
  std::int64_t pitch;                     // the columns of all
};

template <class Stored>
class Pass {
  using Real = RealOf<Stored>;
  using V = Vec<Real>;

 public:
  // The sums have a place for each column, or are null.
  Pass(const BatchNormBackwardArgs& args, const CoefficientTable<Real>& table, Real* of_weights,
       Real* of_biases)
      : x_(args.x.at<Stored>()),
        residual_(args.residual.at<Stored>()),
        grad_(args.grad.at<Stored>()),
        of_x_(args.grad_x.at<Stored>()),
        of_residual_(args.grad_residual.at<Stored>()),
        of_weights_(of_weights),
        of_biases_(of_biases),
        table_(table),
        activate_(args.activation, args.negative_slope) {}

  PERCEPT_INLINE void by_planes(Tile tile, std::int64_t inner) const {
    for (std::int64_t row = tile.top; row < tile.bottom; ++row) {
      const bool is_one_stretch = tile.last - tile.first == tile.pitch;
      const Runs<Stored> runs{((is_one_stretch ? tile.bottom - 1 : row) * tile.pitch + tile.last) *
                              inner};
      for (std::int64_t c = tile.first; c < tile.last; ++c) {
        const Coefficients<Real> coefficients = table_.broadcast(c);
        const std::int64_t end = (row * tile.pitch + c + 1) * inner;
        dispatch::TwoSums plane{};
        for (std::int64_t from = end - inner; from < end; from += kLongestSum) {
          LaneSums<Real> sums;
          for_each_vector<Real>(
              from,
              std::min(from + kLongestSum, end), [&](auto... place) __attribute__((always_inline)) {
                step(runs, coefficients, sums, place...);
              });
          if (of_weights_ != nullptr) plane += sums.total();
        }
        if (of_weights_ != nullptr)
          of_biases_[c] += Real(plane.first), of_weights_[c] += Real(plane.second);
      }
    }
  }

  // Only the last row, which ends at `total`, may be short.
  PERCEPT_INLINE void by_channels(Tile tile, std::int64_t total) const {
    constexpr std::int64_t kRowsAtOnce = 8;  // as many streams as the prefetcher follows
    for (std::int64_t top = tile.top; top < tile.bottom; top += kRowsAtOnce) {
      const std::int64_t end =
          std::min(std::min(top + kRowsAtOnce, tile.bottom) * tile.pitch, total);
      for (std::int64_t c = tile.first; c < tile.last; c += kLanes<Real>) {
        const Coefficients<Real> coefficients = table_.from(c);
        LaneSums<Real> sums;
        std::int64_t at = top * tile.pitch + c;
        for (; at + kLanes<Real> <= end; at += tile.pitch) {
          for (const Stored* map : {x_, grad_})
            __builtin_prefetch(map + at + kRowsAtOnce * tile.pitch, 0, 2);
          step({total}, coefficients, sums, at);
        }
        if (at < end) step({total}, coefficients, sums, at, end - at);
        if (of_weights_ != nullptr) sums.add_to(of_biases_ + c, of_weights_ + c);
      }
    }
  }

 private:
  PERCEPT_INLINE void step(Runs<Stored> runs, const Coefficients<Real>& coefficients,
                           LaneSums<Real>& sums, std::int64_t at, auto... lanes) const {
    const V x = runs.read(x_, at, lanes...);
    V z = coefficients.apply(x);
    if (residual_ != nullptr) z += runs.read(residual_, at, lanes...);
    const V grad = activate_.backward(z, runs.read(grad_, at, lanes...));
    if (of_x_ != nullptr) runs.write(of_x_, false, at, grad * coefficients.scale, lanes...);
    if (of_residual_ != nullptr) runs.write(of_residual_, false, at, grad, lanes...);
    sums.add(only_lanes(grad, lanes...), only_lanes(x - coefficients.mean, lanes...));
  }

  const Stored *x_, *residual_, *grad_;
  Stored *of_x_, *of_residual_;
  Real *of_weights_, *of_biases_;
  CoefficientTable<Real> table_;
  Activator<Real> activate_;
};

// Each channel's total of `bands` rows of sums.
template <class Real>
[[gnu::noinline]] double* channel_totals(const Real* sums, std::int64_t bands, std::int64_t columns,
                                         std::int64_t channels, dispatch::Context& context) {
  double* totals = context.scratch<double>(columns);
  std::copy_n(sums, columns, totals);
  for (std::int64_t band = 1; band < bands; ++band) {
    for (std::int64_t i = 0; i < columns; ++i) totals[i] += sums[band * columns + i];
  }
  for (std::int64_t i = columns - 1; i >= channels; --i) totals[i - channels] += totals[i];
  return totals;
}

template <class Stored>
void differentiate(const BatchNormBackwardArgs& args, dispatch::Context& context) {
  using Real = RealOf<Stored>;
  const std::int64_t total = args.x.numel(), channels = args.channels(), inner = args.inner();
  const std::int64_t columns = inner == 1 ? std::lcm(channels, kLanes<Real>) : channels;
  const std::int64_t rows = ceil_div(total, columns * inner);
  const std::int64_t band = ceil_div(kBandElements, inner), bands = ceil_div(rows, band);
  const std::int64_t block = ceil_div(kTaskElements, band * inner),
                     blocks = ceil_div(columns, block);
  const CoefficientTable<Real> table(args, 1, columns, context);
  Real *of_weights = nullptr, *of_biases = nullptr;
  if (args.grad_weight || args.grad_bias) {
    of_weights = context.scratch<Real>(2 * bands * columns),
    of_biases = of_weights + bands * columns;
    std::fill_n(of_weights, 2 * bands * columns, Real(0));
  }

  Tasks(context, bands * blocks, std::min(block, columns) * std::min(band, rows) * inner)
      .run([&](std::int64_t task, int) {
        const std::int64_t first = task % blocks * block, top = task / blocks * band;
        const Tile tile{top, std::min(top + band, rows), first, std::min(first + block, columns),
                        columns};
        const std::int64_t own = of_weights != nullptr ? task / blocks * columns : 0;
        const Pass<Stored> pass(args, table, of_weights + own, of_biases + own);
        inner == 1 ? pass.by_channels(tile, total) : pass.by_planes(tile, inner);
      });

  if (args.grad_bias)
    write_channels(args.grad_bias, 0, channels,
                   channel_totals(of_biases, bands, columns, channels, context));
  if (!args.grad_weight) return;
  double* totals = channel_totals(of_weights, bands, columns, channels, context);
  for (std::int64_t c = 0; c < channels; c += kLanes<Real>) {
    Real inverses[kLanes<Real>];
    store(inverses, inverse_deviations<Real>(args, c));
    for (std::int64_t i = 0; i < std::min<std::int64_t>(channels - c, kLanes<Real>); ++i)
      totals[c + i] *= inverses[i];
  }
  write_channels(args.grad_weight, 0, channels, totals);
}

void batch_norm_backward(const BatchNormBackwardArgs& args, dispatch::Context& context) {
  with_stored(args.x.dtype, [&]<class Stored>(Stored) { differentiate<Stored>(args, context); });
}

}  // namespace

PERCEPT_REGISTER_CPU(batch_norm_backward_stub, batch_norm_backward);

}  // namespace percept::cpu
