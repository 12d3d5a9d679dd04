// The gradients of deformable attention on the CPU.
//
// Those of the locations and weights are tiled like the forward pass, and come from the dot
// products of each row's gradient with its corners. For the value's, a task owns a head, or one
// level of that, and adds up all its queries in order, in dense memory of its own.
#include "kernels_cpu/sampling/deformable_points.h"

namespace percept::cpu {
namespace {

using dispatch::deformable_attention_backward_stub;
using Args = dispatch::DeformableBackwardArgs;

constexpr int kQueriesPerPoll = 1 << 12;  // about a millisecond, in a task that may take seconds

// A row's gradient, with zeros up to a whole vector.
template <class Real>
PERCEPT_INLINE void read_gradient(const Args& args, const Extent& extent,
                                  const typename PointBlock<Real>::Row& row, Real* target) {
  const std::int64_t channels = args.grad.size[3];
  with_stored<Real>(args.grad.dtype, [&]<class Stored>(Stored) {
    const auto* source = row.template in<const Stored>(args.grad);
    std::int64_t c = 0;
    for (; c + kLanes<Real> <= channels; c += kLanes<Real>) store(target + c, load(source + c));
    if (const auto rest = static_cast<int>(channels - c); rest > 0)
      store(target + c, keep_lanes(extent.load_at_least(source + c, rest), 0, rest));
  });
}

// dots is [P, rows, 4].
template <class Stored, class Real>
void multiply_corners(const PointBlock<Real>& block, int row, const Real* grad, Real* dots) {
  const Extent extent(block.in.value);
  const std::int64_t channels = block.in.value.size[3];
  const auto rest = static_cast<int>(channels % kLanes<Real>);
  for (int p = 0; p < block.points; ++p) {
    const Stored* pixels[kCorners];
    Vec<Real> sums[kCorners];
    unroll<kCorners>([&](auto k) {
      pixels[k] = block.template pixel<const Stored>(block.corner(p, k) + row);
      sums[k] = Vec<Real>(0);
    });
    std::int64_t c = 0;
    for (; c < channels - rest; c += kLanes<Real>) {
      const Vec<Real> factor = in_register(load(grad + c));
      unroll<kCorners>([&](auto k) { sums[k] = mul_add(factor, load(pixels[k] + c), sums[k]); });
    }
    if (rest > 0) {
      unroll<kCorners>([&](auto k) {
        const Vec<Real> values = keep_lanes(extent.load_at_least(pixels[k] + c, rest), 0, rest);
        sums[k] = mul_add(load(grad + c), values, sums[k]);
      });
    }
    store_sums(dots + block.corner(p, 0) + row * kCorners, sums[0], sums[1], sums[2], sums[3]);
  }
}

// Leaves the locations' gradients in the block's pairs, and the weights' in their place.
template <class Real>
void take_slopes(PointBlock<Real>& block, Real* dots) {
  using V = Vec<Real>;
  constexpr int kRows = kLanes<Real>;
  const dispatch::DeformableLevels& levels = block.in.levels;
  V mean(0);
  for (int l = 0; l < levels.count; ++l) {
    const V width(static_cast<Real>(levels.known[l].width));
    const V height(static_cast<Real>(levels.known[l].height));
    for (int p = levels.first_point[l]; p < levels.first_point[l + 1]; ++p) {
      Real* own = dots + block.corner(p, 0);
      const auto [left0, right0] = deinterleave(load(own), load(own + kRows));
      const auto [left1, right1] = deinterleave(load(own + 2 * kRows), load(own + 3 * kRows));
      const auto [upper_left, lower_left] = deinterleave(left0, left1);
      const auto [upper_right, lower_right] = deinterleave(right0, right1);
      const V weight = load(block.weights + p * kRows);
      const auto slopes = dispatch::slopes_of_point<V>(
          {upper_left, upper_right, lower_left, lower_right}, load(block.pair(p, 0)),
          load(block.pair(p, 1)), width, height, weight);
      store(block.pair(p, 0), slopes.x), store(block.pair(p, 1), slopes.y);
      store(own, slopes.weight);
      mean = mul_add(weight, slopes.weight, mean);
    }
  }
  for (int p = 0; p < block.points; ++p) {
    Real* weight = block.weights + p * kRows;
    const V slope = load(dots + block.corner(p, 0));
    store(weight, block.in.softmax ? load(weight) * (slope - mean) : slope);
  }
}

// An absent view has no columns.
template <class Real>
[[gnu::noinline]] void write_columns(const PointBlock<Real>& block, const Real* columns,
                                     const dispatch::View<4>& view) {
  constexpr int kRows = kLanes<Real>;
  const std::int64_t count = view.size[3];
  for (std::int64_t c = 0; c < count; c += kRows) {
    Vec<Real> square[kRows];
    unroll<kRows>([&](auto i) { square[i] = load(columns + std::min(c + i, count - 1) * kRows); });
    transpose(square);
    with_stored<Real>(view.dtype, [&]<class Stored>(Stored) {
#pragma GCC unroll 1
      for (int i = 0; i < block.size; ++i)
        store(block.rows[i].template in<Stored>(view) + c, square[i], count - c);
    });
  }
}

template <class Real>
void differentiate_points(const Args& args, dispatch::Context& context) {
  BlockTasks<Real> tasks(args, context);
  const auto grads = tasks.scratch(args.grad.size[3] + kLanes<Real>);
  const auto dots = tasks.scratch(args.weights.size[3] * kCorners * kLanes<Real>);
  const Extent extent(args.grad);
  tasks.run([&](PointBlock<Real>& block, int worker) {
    if (tasks.goes_by_heads()) block.prefetch(args.grad);
    if (block.size < kLanes<Real>) std::fill_n(dots[worker], dots.pitch, 0);
    for (int row = 0; row < block.size; ++row) {
      read_gradient(args, extent, block.rows[row], grads[worker]);
      with_stored<Real>(args.value.dtype, [&]<class Stored>(Stored) {
        multiply_corners<Stored>(block, row, grads[worker], dots[worker]);
      });
    }
    take_slopes(block, dots[worker]);
    write_columns(block, block.pairs, coordinates(args.grad_locations));
    write_columns(block, block.weights, args.grad_weights);
  });
}

// Adds a row's gradient to the corners of its points from `begin` to `end`.
template <class Real>
PERCEPT_INLINE void spread(const PointBlock<Real>& block, int row, int begin, int end,
                           const Real* grad, std::int64_t channels) {
  for_each_slab<Real>(channels, [&](std::int64_t first, auto vectors) {
    if constexpr (vectors > 0) {
      Vec<Real> own[vectors];
      unroll<vectors>([&](auto v) { own[v] = load(grad + first + v * kLanes<Real>); });
      for (int p = begin; p < end; ++p) {
        unroll<kCorners>([&](auto k) {
          const int corner = block.corner(p, k) + row;
          Real* sums = block.template pixel<Real>(corner) + first;
          const Vec<Real> factor(block.factors[corner]);
          unroll<vectors>([&](auto v) {
            store(sums + v * kLanes<Real>, mul_add(factor, own[v], load(sums + v * kLanes<Real>)));
          });
        });
      }
    }
  });
}

template <class Real>
void differentiate_value(const Args& args, dispatch::Context& context) {
  constexpr int kRows = kLanes<Real>;
  const dispatch::DeformableLevels& levels = args.levels;
  const std::int64_t queries = args.grad.size[1], groups = args.grad.size[2];
  const std::int64_t channels = args.grad.size[3], pitch = dispatch::round_up(channels, kRows);
  const std::int64_t points = args.weights.size[3], heads = args.grad.size[0] * groups;

  // Levels share no pixel, so it changes no sum whether a task has one or all.
  const int threads = context.thread_count();
  const int parts = heads % threads == 0 || heads >= 4 * std::int64_t{threads} ? 1 : levels.count;
  const std::int64_t pixels = args.value.size[1];
  Tasks tasks(context, heads * parts, (queries * points * kCorners + pixels) * pitch / parts);
  const typename PointBlock<Real>::Scratch scratch(tasks, points);
  const auto grads = tasks.scratch<Real>(pitch);
  const auto all_sums = tasks.scratch<Real>((pixels + 1) * pitch);  // the last for those outside
  const Extent extent(args.grad);

  tasks.run([&](std::int64_t task, int worker) {
    const std::int64_t batch = task / parts / groups, group = task / parts % groups;
    const int begin = static_cast<int>(task % parts), end = parts == 1 ? levels.count : begin + 1;
    const std::int64_t first = levels.known[begin].start;
    const std::int64_t last = end < levels.count ? levels.known[end].start : pixels;
    Real* sums = all_sums[worker];
    std::fill(sums + first * pitch, sums + (last + 1) * pitch, 0);
    Address origins[kRows];
    std::ranges::fill(origins, reinterpret_cast<Address>(sums));

    PointBlock<Real> block(args, scratch, worker);
    for (std::int64_t query = 0; query < queries; query += kRows) {
      if (query % kQueriesPerPoll == 0) context.poll();
      block.take_queries(task / parts, query);
      block.prefetch(args.grad);
      block.read(begin, end);
      for (int level = begin; level < end; ++level) {
        block.locate(level, origins, pitch * std::int64_t{sizeof(Real)},
                     reinterpret_cast<Address>(sums + last * pitch));
      }
      for (int row = 0; row < block.size; ++row) {
        read_gradient(args, extent, block.rows[row], grads[worker]);
        spread(block, row, levels.first_point[begin], levels.first_point[end], grads[worker],
               pitch);
      }
    }

    with_stored<Real>(args.value.dtype, [&]<class Stored>(Stored) {
      for (std::int64_t pixel = first; pixel < last; ++pixel) {
        auto* target = args.grad_value.at<Stored>(batch, pixel, group);
        for (std::int64_t c = 0; c < channels; c += kRows)
          store(target + c, load(sums + pixel * pitch + c), channels - c);
      }
    });
  });
}

void backward(const Args& args, dispatch::Context& context) {
  with_real(args.value.dtype, [&]<class Real>(Real) {
    if (args.grad_locations || args.grad_weights) differentiate_points<Real>(args, context);
    if (args.grad_value) differentiate_value<Real>(args, context);
  });
}

}  // namespace

PERCEPT_REGISTER_CPU(deformable_attention_backward_stub, backward);

}  // namespace percept::cpu
