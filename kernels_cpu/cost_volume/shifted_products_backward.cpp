// The gradients of the shifted products on the CPU: two gathers of the same form.
//
// For a pair of rows (rows.h), the weights of all shifts are lined up once. A register block is
// then one vector of pixels of both rows by several channels, summed over the shifts.
#include <optional>
#include <span>

#include "dispatch/stubs/cost_volume/shifted_products.h"
#include "kernels_cpu/cost_volume/rows.h"
#include "kernels_cpu/storage.h"
#include "kernels_cpu/tasks.h"

namespace percept::cpu {
namespace {

using dispatch::Context;
using dispatch::Gather;
using dispatch::shifted_products_backward_stub;

// Rows is 1 where there is one vertical shift, and so nothing for two rows to share.
template <class Real, int Rows>
class PairGather {
 public:
  PairGather(const Gather& gather, const RowPair& pair, Real* weights)
      : gather_(gather),
        pair_(pair),
        columns_(gather.shifts.x),
        width_(static_cast<int>(gather.source.size[3])),
        weights_(weights) {
    // Row t of the source is shift t of the upper row and shift t - 1 of the lower.
    dispatch::ShiftAxis rows = gather.shifts.y;
    rows.count += pair.count - 1;
    first_t_ = rows.count_below(-pair.y);
    source_rows_ = rows.count_below(static_cast<int>(gather.source.size[2]) - pair.y) - first_t_;
  }

  int source_rows() const { return source_rows_; }
  int source_row(int index) const { return pair_.y + gather_.shifts.y[first_t_ + index]; }

  // As [vector][source row][shift][row][lane], in the order that the blocks read them.
  template <class Stored>
  void line_up_weights() const {
    for (int index = 0; index < source_rows_; ++index) {
      for (int row = 0; row < Rows; ++row) {
        const int i = first_t_ + index - row;
        const bool exists = row < pair_.count && 0 <= i && i < gather_.shifts.y.count;
        const int y = gather_.weights_at_source ? source_row(index) : pair_[row];
        for (int j = 0; j < columns_.count; ++j) {
          line_up(exists ? gather_.weights.at<const Stored>(pair_.batch, i, j, y) : nullptr,
                  columns_[j], weights_ + ((index * columns_.count + j) * Rows + row) * kWidth);
        }
      }
    }
  }

  void run(const Real* const* rows, std::int64_t channel_pitch, Real scale) const {
    const std::int64_t channels = gather_.source.size[1];
    std::int64_t c = 0;
    // Eight sums hide the latency of a multiply-add; larger blocks need fewer loads for each.
    constexpr int kLarge = kRegisters * 3 / 4 / Rows, kSmall = 8 / Rows;
    const auto blocks_of = [&]<int Channels>(std::integral_constant<int, Channels>,
                                             std::int64_t end) {
      for (; c + Channels <= end; c += Channels) {
        for (int x = 0; x < width_; x += kWidth) block<Channels>(rows, channel_pitch, scale, c, x);
      }
    };
    // Whole pairs of large blocks leave a remainder that the small one divides, if it divides all.
    blocks_of(std::integral_constant<int, kLarge>{}, channels - channels % (2 * kLarge));
    blocks_of(std::integral_constant<int, kSmall>{}, channels);
    blocks_of(std::integral_constant<int, 1>{}, channels);
  }

 private:
  static constexpr int kWidth = kLanes<Real>;

  std::int64_t vector_pitch() const {
    return std::int64_t{source_rows_} * columns_.count * Rows * kWidth;
  }

  // Pixels whose shift leaves the image get weight 0, so that a NaN there stays out.
  template <class Stored>
  [[gnu::noinline]] void line_up(const Stored* weights, int shift, Real* target) const {
    const int begin = std::max(0, -shift), width = width_;
    const int end = weights != nullptr ? std::min(width, width - shift) : 0;
    const int from = gather_.weights_at_source ? shift : 0;
    const std::int64_t pitch = vector_pitch(), ahead = 4 * gather_.weights.stride[2];
    for (int x = 0; x < width; x += kWidth, target += pitch) {
      if (begin <= x && x + kWidth <= end) [[likely]] {
        __builtin_prefetch(weights + (x + from) + ahead);  // each row starts cold
        store(target, load(weights + (x + from)));
      } else if (x + kWidth <= begin || x >= end) {
        store(target, Vec<Real>(0));
      } else if (0 <= x + from && x + from + kWidth <= width) {
        store(target, keep_lanes(load(weights + (x + from)), begin - x, end - x));
      } else {
        Stored lanes[kWidth] = {};
        for (int k = std::max(x, begin); k < std::min(x + kWidth, end); ++k) {
          lanes[k - x] = weights[k + from];
        }
        store(target, load(lanes));
      }
    }
  }

  // Not inlined, or the loop would share its registers with the caller's.
  template <int Channels>
  [[gnu::noinline]] void block(const Real* const* rows, std::int64_t channel_pitch, Real scale,
                               std::int64_t c, int x) const {
    Vec<Real> sums[Channels * Rows];
    unroll<Channels * Rows>([&](auto i) { sums[i] = Vec<Real>(0); });
    const auto [begin, end] = overlapping(columns_, x, x + kWidth, width_);
    for (int index = 0; index < source_rows_ && begin < end; ++index) {
      const Real* weights = weights_ + x / kWidth * vector_pitch() +
                            std::int64_t{index * columns_.count + begin} * Rows * kWidth;
      const Real* source = rows[index] + c * channel_pitch + x + columns_[begin];
      for (int j = begin; j < end; ++j, weights += Rows * kWidth, source += columns_.step) {
        Vec<Real> weight[Rows];
        unroll<Rows>([&](auto row) { weight[row] = load(weights + row * kWidth); });
        const Real* channel = source;
        unroll<Channels>([&](auto k) {
          if (k > 0 && k % 2 == 0) channel = stepped(channel, 2 * channel_pitch);
          Vec<Real> shifted = load(channel + k % 2 * channel_pitch);
          if (Rows > 1) shifted = in_register(shifted);
          unroll<Rows>([&](auto row) {
            sums[k * Rows + row] = mul_add(weight[row], shifted, sums[k * Rows + row]);
          });
        });
      }
    }
    Vec<Real> result[Channels * Rows];
    unroll<Channels * Rows>([&](auto i) { result[i] = sums[i] * scale; });
    put(result, Channels, c, x);
  }

  void put(const Vec<Real>* result, int channels, std::int64_t c, int x) const {
    with_stored<Real>(gather_.target.dtype, [&]<class Stored>(Stored) {
      const std::int64_t channel_stride = gather_.target.stride[1], count = width_ - x;
      for (int row = 0; row < pair_.count; ++row) {
        Stored* out = gather_.target.at<Stored>(pair_.batch, c, pair_[row], x);
        for (int k = 0; k < channels; ++k)
          store(out + k * channel_stride, result[k * Rows + row], count);
      }
    });
  }

  const Gather& gather_;
  const RowPair pair_;
  const dispatch::ShiftAxis columns_;
  const int width_;
  Real* weights_;
  int first_t_, source_rows_;
};

// Goes through the rows once for all the gathers, which have shifts of one shape.
template <class Real, int Rows>
void run_gathers(std::span<const Gather> gathers, Real scale, Context& context) {
  const Gather& any = gathers.front();
  const RowPairs pairs(any.source, any.shifts.y);
  Tasks tasks(context, pairs.count(), any.weights.numel() / pairs.count() * any.source.size[1]);
  std::optional<RowCache<Real>> caches[2];
  for (std::size_t i = 0; i < gathers.size(); ++i)
    caches[i].emplace(gathers[i].source, any.shifts.y, tasks);
  const std::int64_t pitch = caches[0]->channel_pitch();
  const std::int64_t most_rows =
      std::min<std::int64_t>(any.shifts.y.count + Rows - 1, any.source.size[2]);
  const auto rows = tasks.scratch<const Real*>(most_rows);
  const auto weights = tasks.scratch<Real>(most_rows * any.shifts.x.count * Rows * pitch);
  tasks.run([&](std::int64_t task, int worker) {
    const RowPair pair = pairs[task];
    for (std::size_t i = 0; i < gathers.size() && pair.count > 0; ++i) {
      const PairGather<Real, Rows> work(gathers[i], pair, weights[worker]);
      with_stored<Real>(any.weights.dtype,
                        [&]<class Stored>(Stored) { work.template line_up_weights<Stored>(); });
      for (int index = 0; index < work.source_rows(); ++index) {
        rows[worker][index] = caches[i]->row(worker, pair.batch, work.source_row(index));
      }
      work.run(rows[worker], pitch, scale);
    }
  });
}

void shifted_products_backward(const dispatch::ShiftedProductsBackwardArgs& args,
                               Context& context) {
  Gather list[2];
  const std::span<const Gather> gathers(list, args.list(list));
  if (gathers.empty()) return;
  with_real(args.f1.dtype, [&]<class Real>(Real) {
    const auto scale = static_cast<Real>(args.scale);
    // With one vertical shift, the second gather finds its weights in the cache. With more, it
    // would push the first one's rows out.
    if (args.shifts.y.count == 1) return run_gathers<Real, 1>(gathers, scale, context);
    for (const Gather& gather : gathers) run_gathers<Real, 2>({&gather, 1}, scale, context);
  });
}

}  // namespace

PERCEPT_REGISTER_CPU(shifted_products_backward_stub, shifted_products_backward);

}  // namespace percept::cpu
