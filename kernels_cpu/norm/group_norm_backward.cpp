// The gradients of group norm on the CPU: one pass for each channel's sums, and one for the rest.
// A small group has both before the next is read.
#include <utility>

#include "kernels_common/norm/group_norm.h"
#include "kernels_cpu/norm/group_shares.h"
#include "kernels_cpu/norm/whole_groups.h"

namespace percept::cpu {
namespace {

using dispatch::group_norm_backward_stub;
using dispatch::GroupNormBackwardArgs;

// Takes a vector of the incoming gradient back through both activations.
template <class Stored>
class Backtrack {
  using Real = RealOf<Stored>;
  using V = Vec<Real>;

 public:
  struct Found {
    V centred, of_residual, of_z;
  };

  explicit Backtrack(const GroupNormBackwardArgs& args)
      : x_(args.x.at<Stored>()),
        residual_(args.residual.at<Stored>()),
        grad_(args.grad.at<Stored>()),
        activate_(args.activation, args.negative_slope),
        finish_(args.residual_activation, args.negative_slope) {}

  PERCEPT_INLINE Found operator()(const Stack& stack, const Coefficients<Real>& coefficients,
                                  std::int64_t at, auto... count) const {
    const V x = stack.read(x_ + at, count...);
    const auto [of_residual, of_z] = from(
        coefficients.apply(x), [&](const Stored* map) __attribute__((always_inline)) {
          return stack.read(map + at, count...);
        });
    return {x - coefficients.mean, of_residual, of_z};
  }

  // The gradients of the residual and of z. read(map) gives the vector of that map.
  template <class Read>
  PERCEPT_INLINE std::pair<V, V> from(V z, const Read& read) const {
    V grad = read(grad_);
    if (!finish_.is(dispatch::Activation::kNone)) {
      V y = activate_(z);
      if (residual_ != nullptr) y += read(residual_);
      grad = finish_.backward(y, grad);
    }
    return {grad, activate_.backward(z, grad)};
  }

 private:
  const Stored *x_, *residual_, *grad_;
  Activator<Real> activate_, finish_;
};

template <class Stored>
class Passes {
  using Real = RealOf<Stored>;
  using V = Vec<Real>;
  using Standardized = dispatch::Standardized<Real>;
  using Table = ColumnCoefficients<Real>;

 public:
  Passes(const GroupNormBackwardArgs& args, dispatch::Context& context)
      : args_(args),
        context_(context),
        weights_(channel_values<Real>(args.weight, args.channels(), 1, 1, context)),
        biases_(channel_values<Real>(args.bias, args.channels(), 1, 0, context)),
        shares_(args, context),
        rows_(shares_.template rows<Real>(Table::kRows + 2)),
        sums_(context.scratch<TwoSums>(args.images() * args.channels() * shares_.count())),
        feedback_(context.scratch<typename Standardized::Feedback>(args.images() * args.groups)) {}

  void sum_shares() {
    const std::int64_t row = shares_.row();
    const auto all_columns = shares_.template rows<double>(2);
    shares_.for_each([&](const Share& share, int worker) {
      const Table table(args_, weights_, biases_, shares_, share, rows_[worker]);
      const Backtrack<Stored> backtrack(args_);
      double* columns = all_columns[worker];
      std::fill_n(columns, 2 * row, 0);
      shares_.for_each_stack(
          share, [&](const Stack& stack) __attribute__((always_inline)) {
            const Coefficients<Real> coefficients = table.of(stack);
            V plain(0), weighted(0);
            stack.for_each_row<Real>([&](auto... place) __attribute__((always_inline)) {
              const auto found = backtrack(stack, coefficients, place...);
              plain += found.of_z, weighted = mul_add(found.of_z, found.centred, weighted);
            });
            Real lanes[2][kLanes<Real>];
            store(lanes[0], plain), store(lanes[1], weighted);
            for (std::int64_t i = 0, column = stack.column; i < stack.lanes; ++i, ++column) {
              columns[column] += lanes[0][i], columns[row + column] += lanes[1][i];
            }
          });
      for (std::int64_t i = 0; i < shares_.width(); ++i) {
        sums_of(plane_of(share) + i)[share.index] = shares_.gathered(columns, i);
      }
    });
  }

  // Leaves each plane's standardized sums in its first share.
  void join_groups() {
    const std::int64_t per_group = args_.per_group();
    Tasks tasks(context_, args_.images() * args_.groups, per_group * shares_.count());
    tasks.run([&](std::int64_t group, int) {
      const Standardized standard(args_.moments[group], args_.eps);
      TwoSums all{};
      for (std::int64_t plane = group * per_group; plane < (group + 1) * per_group; ++plane) {
        TwoSums* sums = sums_of(plane);
        for (std::int64_t i = 1; i < shares_.count(); ++i) sums[0] += sums[i];
        sums[0] = standard.standardize(sums[0]);
        const double weight = weights_[plane % args_.channels()];
        all += {weight * sums[0].first, weight * sums[0].second};
      }
      feedback_[group] = standard.feedback(all, args_.group_size());
    });
  }

  void write_channels() {
    Tasks(context_, args_.channels(), args_.images()).run([&](std::int64_t channel, int) {
      TwoSums all{};
      for (std::int64_t n = 0; n < args_.images(); ++n)
        all += *sums_of(n * args_.channels() + channel);
      if (args_.grad_bias) write_element(args_.grad_bias, channel, all.first);
      if (args_.grad_weight) write_element(args_.grad_weight, channel, all.second);
    });
  }

  void write_maps() {
    shares_.for_each([&](const Share& share, int worker) {
      const Table table(args_, weights_, biases_, shares_, share, rows_[worker]);
      Real *slopes = rows_[worker] + Table::kRows * shares_.row(),
           *offsets = slopes + shares_.row();
      for (std::int64_t i = 0; i < shares_.width(); ++i) {
        const auto [slope, offset] = args_.grad_x
                                         ? feedback_[(plane_of(share) + i) / args_.per_group()]
                                         : typename Standardized::Feedback{};
        slopes[i] = slope, offsets[i] = offset;
      }
      shares_.spread(slopes), shares_.spread(offsets);
      const Backtrack<Stored> backtrack(args_);
      Stored *of_x = args_.grad_x.at<Stored>(), *of_residual = args_.grad_residual.at<Stored>();
      shares_.for_each_stack(
          share, [&](const Stack& stack) __attribute__((always_inline)) {
            const Coefficients<Real> coefficients = table.of(stack);
            const V slope = load(slopes + stack.column), offset = load(offsets + stack.column);
            stack.for_each_row<Real>([&](std::int64_t at,
                                         auto... count) __attribute__((always_inline)) {
              const auto found = backtrack(stack, coefficients, at, count...);
              const V fed_back = mul_add(found.centred, slope, offset);
              if (of_x != nullptr) {
                stack.write(of_x + at, mul_add(found.of_z, coefficients.scale, fed_back), count...);
              }
              if (of_residual != nullptr)
                stack.write(of_residual + at, found.of_residual, count...);
            });
          });
    });
  }

 private:
  std::int64_t plane_of(const Share& share) const {
    return share.image * args_.channels() + share.channel;
  }
  TwoSums* sums_of(std::int64_t plane) const { return sums_ + plane * shares_.count(); }

  const GroupNormBackwardArgs& args_;
  dispatch::Context& context_;
  const Real *weights_, *biases_;
  Shares<Real> shares_;
  Tasks::PerWorker<Real> rows_;
  TwoSums* sums_;  // [N, C, shares], of g and of g * (x - centre)
  typename Standardized::Feedback* feedback_;
};

// The first pass over a slab's groups keeps the gradient of the standardized x for the second.
template <class Stored>
class SlabPasses {
  using Real = RealOf<Stored>;
  using V = Vec<Real>;
  using Sums = LaneSums<Real>;
  using enum SlabRow;

 public:
  // Each has a value for each of the slab's channels, or elements if those have their own weights.
  struct Channels {
    const Real *weights, *biases;
    Real *of_weights, *of_biases;  // the task's sums
    bool are_wanted;
  };

  SlabPasses(const GroupNormBackwardArgs& args, const Slab<Stored>& slab, Channels channels,
             Real* kept)
      : slab_(slab),
        channels_(channels),
        kept_(kept),
        backtrack_(args),
        of_x_(args.grad_x.at<Stored>()),
        of_residual_(args.grad_residual.at<Stored>()),
        eps_(args.eps) {}

  PERCEPT_INLINE void by_runs(bool by_planes) const {
    const std::int64_t size = slab_.group_size();
    const double share = 1 / double(size);
    slab_.for_each_run(
        eps_, [&](const Standard<Real>& standard, std::int64_t begin,
                  std::int64_t channel) __attribute__((always_inline)) {
          const TwoSums sums = by_planes ? sum_planes(standard, begin, channel)
                                         : sum_elements(standard, begin, channel);
          if (of_x_ == nullptr) return;
          const V plain(Real(sums.first * share)), along(Real(sums.second * share));
          for_each_vector<Real>(
              begin,
              begin + size, [&](std::int64_t at, auto... lanes) __attribute__((always_inline)) {
                __builtin_prefetch(slab_.x + at + size, 0, 2);
                finish(standard, plain, along, at, at - begin, lanes...);
              });
        });
  }

  PERCEPT_INLINE void by_columns() const {
    slab_.sum_columns([&](std::int64_t column,
                          const auto& for_each_row) __attribute__((always_inline)) {
      const Standard<Real> standard = slab_.standard_at(column);
      const V weight = load(channels_.weights + column), bias = load(channels_.biases + column);
      Sums sums;
      for_each_row([&](auto... place) __attribute__((always_inline)) {
        start(sums, standard, weight, bias, place...);
      });
      return sums;
    });
    Real *firsts = slab_.row(kFirsts), *seconds = slab_.row(kSeconds);
    for (std::int64_t c = 0; c < slab_.width(); c += kLanes<Real>) {
      const Sums sums{load(firsts + c), load(seconds + c)};
      const V weight = load(channels_.weights + c);
      sums.add_to(channels_.of_biases + c, channels_.of_weights + c);
      store(firsts + c, sums.first * weight), store(seconds + c, sums.second * weight);
    }
    if (of_x_ == nullptr) return;
    const auto size = double(slab_.group_size());
    for (std::int64_t g = 0; g < slab_.groups; ++g) {
      const TwoSums sums = slab_.sums_of(g);
      slab_.spread(kPlains, g, sums.first / size), slab_.spread(kAlongs, g, sums.second / size);
    }
    slab_.for_each_stack([&](std::int64_t column,
                             const auto& for_each_row) __attribute__((always_inline)) {
      const Standard<Real> standard = slab_.standard_at(column);
      const V plain = load(slab_.row(kPlains) + column), along = load(slab_.row(kAlongs) + column);
      for_each_row([&](std::int64_t at, auto... place) __attribute__((always_inline)) {
        slab_.prefetch_below(of_x_ + at);
        finish(standard, plain, along, at, place...);
      });
    });
  }

 private:
  static constexpr std::int64_t kTerms = 64;  // of a sum in float, which then goes on in double
  static constexpr std::int64_t kStretch = kTerms * kLanes<Real>;

  // These two return the group's sums of what is kept, and of that times the standardized x.
  PERCEPT_INLINE TwoSums sum_planes(const Standard<Real>& standard, std::int64_t begin,
                                    std::int64_t channel) const {
    TwoSums all{};
    Sums weighted;
    for (std::int64_t at = begin, terms = 0; at < begin + slab_.group_size(); ++channel) {
      const V weight(channels_.weights[channel]), bias(channels_.biases[channel]);
      for (const std::int64_t end = at + slab_.pixels; at < end;
           at = std::min(at + kStretch, end)) {
        Sums own;
        for_each_vector<Real>(
            at, std::min(at + kStretch, end),
            [&](auto i, auto... lanes) __attribute__((always_inline)) {
              start(own, standard, weight, bias, i, i - begin, lanes...);
            });
        if (channels_.are_wanted)
          own.add_total_to(channels_.of_biases[channel], channels_.of_weights[channel]);
        weighted.add_times(own, weight);
        if (++terms % kTerms == 0) all += std::exchange(weighted, {}).total();
      }
    }
    return all += weighted.total(), all;
  }

  PERCEPT_INLINE TwoSums sum_elements(const Standard<Real>& standard, std::int64_t begin,
                                      std::int64_t channel) const {
    const std::int64_t first = channel * slab_.pixels, size = slab_.group_size();
    TwoSums all{};
    for (std::int64_t from = 0; from < size; from += kStretch) {
      Sums weighted;
      for_each_vector<Real>(
          from, std::min(from + kStretch, size),
          [&](auto i, auto... lanes) __attribute__((always_inline)) {
            const V weight = only_lanes(load(channels_.weights + first + i), lanes...);
            Sums own;
            start(own, standard, weight, load(channels_.biases + first + i), begin + i, i,
                  lanes...);
            if (channels_.are_wanted)
              own.add_to(channels_.of_biases + first + i, channels_.of_weights + first + i);
            weighted.add_times(own, weight);
          });
      all += weighted.total();
    }
    return all;
  }

  PERCEPT_INLINE void start(Sums& sums, const Standard<Real>& standard, V weight, V bias,
                            std::int64_t at, std::int64_t own, auto... lanes) const {
    const auto read = [&](const Stored* map) __attribute__((always_inline)) {
      return slab_.read(map, at, lanes...);
    };
    const V normal = standard(read(slab_.x));
    const auto [of_residual, of_z] = backtrack_.from(mul_add(normal, weight, bias), read);
    if (of_residual_ != nullptr) slab_.write(of_residual_, false, at, of_residual, lanes...);
    store(kept_ + own, of_z * weight);
    sums.add(only_lanes(of_z, lanes...), only_lanes(normal, lanes...));
  }

  // `plain` and `along` are the group's means of what is kept, and of that times the standardized
  // x.
  PERCEPT_INLINE void finish(const Standard<Real>& standard, V plain, V along, std::int64_t at,
                             std::int64_t own, auto... lanes) const {
    const V fed_back = mul_add(standard(slab_.read(slab_.x, at, lanes...)), along, plain);
    slab_.write(of_x_, false, at, (load(kept_ + own) - fed_back) * standard.inverse, lanes...);
  }

  Slab<Stored> slab_;
  Channels channels_;
  Real* kept_;
  Backtrack<Stored> backtrack_;
  Stored *of_x_, *of_residual_;
  double eps_;
};

// Adds up the bands, and a channel's elements. Each task has two rows in `sums`, `pitch` apart.
template <class Real>
[[gnu::noinline]] void write_channel_sums(const dispatch::View<1>& result, const Slabs& slabs,
                                          const Real* sums, std::int64_t pitch,
                                          dispatch::Context& context) {
  if (!result) return;
  const std::int64_t repeats = slabs.repeats();
  double* totals = context.scratch<double>(pitch);
  for (std::int64_t slab = 0; slab < slabs.count(); ++slab) {
    const std::int64_t first = slab * slabs.width();
    const std::int64_t count = std::min(slabs.width(), result.size[0] - first);
    std::copy_n(sums + slab * 2 * pitch, count * repeats, totals);
    for (std::int64_t band = 1; band < slabs.bands(); ++band) {
      const Real* own = sums + (band * slabs.count() + slab) * 2 * pitch;
      for (std::int64_t i = 0; i < count * repeats; ++i) totals[i] += own[i];
    }
    for (std::int64_t c = 0; repeats > 1 && c < count; ++c)
      totals[c] = std::accumulate(totals + c * repeats, totals + (c + 1) * repeats, 0.0);
    write_channels(result, first, count, totals);
  }
}

template <class Stored>
void differentiate_whole(const GroupNormBackwardArgs& args, dispatch::Context& context) {
  using Real = RealOf<Stored>;
  Slabs slabs(args, kLanes<Real>, context);
  const std::int64_t repeats = slabs.repeats(), pitch = slabs.row_pitch() * repeats;
  const Real* weights = channel_values<Real>(args.weight, args.channels(), repeats, 1, context);
  const Real* biases = channel_values<Real>(args.bias, args.channels(), repeats, 0, context);
  const auto kept = slabs.tasks().scratch<Real>(
      (slabs.by_columns() ? slabs.row_pitch() : args.per_group()) * args.pixels() + kLanes<Real>);
  const std::int64_t all_sums = slabs.bands() * slabs.count() * 2 * pitch;
  Real* sums = context.scratch<Real>(all_sums);
  std::fill_n(sums, all_sums, Real(0));
  slabs.for_each<Stored>([&](const Slab<Stored>& slab, std::int64_t task, int worker) {
    const std::int64_t first = slab.first_channel * repeats;
    Real* own = sums + task * 2 * pitch;
    const SlabPasses<Stored> passes(
        args, slab,
        {weights + first, biases + first, own, own + pitch, args.grad_weight || args.grad_bias},
        kept[worker]);
    if (!slabs.by_columns()) return passes.by_runs(slabs.by_planes());
    slab.standardize_columns(args.eps), passes.by_columns();
  });
  write_channel_sums(args.grad_weight, slabs, sums, pitch, context);
  write_channel_sums(args.grad_bias, slabs, sums + pitch, pitch, context);
}

void group_norm_backward(const GroupNormBackwardArgs& args, dispatch::Context& context) {
  with_stored(args.x.dtype, [&]<class Stored>(Stored) {
    if (args.has_small_groups(context.device, true))
      return differentiate_whole<Stored>(args, context);
    Passes<Stored> passes(args, context);
    const bool per_channel = args.grad_weight || args.grad_bias;
    if (per_channel || args.grad_x) passes.sum_shares(), passes.join_groups();
    if (per_channel) passes.write_channels();
    if (args.grad_x || args.grad_residual) passes.write_maps();
  });
}

}  // namespace

PERCEPT_REGISTER_CPU(group_norm_backward_stub, group_norm_backward);

}  // namespace percept::cpu
