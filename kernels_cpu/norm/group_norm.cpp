// Group norm on the CPU: one pass for the moments, and one for the result. A small group has both
// before the next is read.
#include "kernels_common/norm/group_norm.h"

#include <utility>

#include "kernels_cpu/norm/group_shares.h"
#include "kernels_cpu/norm/whole_groups.h"

namespace percept::cpu {
namespace {

using dispatch::group_moments_stub;
using dispatch::group_norm_stub;

template <class Stored>
void measure(const dispatch::GroupedMap& map, dispatch::Context& context) {
  using Real = RealOf<Stored>;
  using V = Vec<Real>;
  const Stored* x = map.x.at<Stored>();
  const std::int64_t groups = map.images() * map.groups;
  double* origins = context.scratch<double>(groups);  // each group's first element
  for (std::int64_t i = 0; i < groups; ++i) {
    const dispatch::View<1> first{
        map.x.at<Stored>(i / map.groups, i % map.groups * map.per_group()), map.x.dtype, {1}, {1}};
    origins[i] = read_element<double>(first, 0);
  }

  Shares<Real> shares(map, context);
  const std::int64_t row = shares.row();
  const auto rows = shares.template rows<double>(3);
  auto* all_sums = context.scratch<TwoSums>(map.images() * map.channels() * shares.count());
  shares.for_each([&](const Share& share, int worker) {
    const std::int64_t plane = share.image * map.channels() + share.channel;
    double *columns = rows[worker], *origin = columns + 2 * row;
    std::fill_n(columns, 2 * row, 0);
    for (std::int64_t i = 0; i < shares.width(); ++i) {
      origin[i] = origins[(plane + i) / map.per_group()];
    }
    shares.spread(origin);
    shares.for_each_stack(share, [&](const Stack& stack) {
      const V pivot = load(x + stack.first, stack.lanes);
      V sum(0), squares(0);
      stack.for_each_row<Real>([&](std::int64_t at, auto... count) __attribute__((always_inline)) {
        const V step = stack.read(x + at, count...) - pivot;
        sum += step, squares = mul_add(step, step, squares);
      });
      Real lanes[3][kLanes<Real>];
      store(lanes[0], sum), store(lanes[1], squares), store(lanes[2], pivot);
      for (std::int64_t i = 0, column = stack.column; i < stack.lanes; ++i, ++column) {
        const TwoSums sums = dispatch::moved({lanes[0][i], lanes[1][i]}, double(stack.rows),
                                             lanes[2][i] - origin[column]);
        columns[column] += sums.first, columns[row + column] += sums.second;
      }
    });
    for (std::int64_t i = 0; i < shares.width(); ++i) {
      all_sums[(plane + i) * shares.count() + share.index] = shares.gathered(columns, i);
    }
  });

  const std::int64_t terms = map.per_group() * shares.count();
  Tasks(context, groups, terms).run([&](std::int64_t group, int) {
    TwoSums sums{};
    for (std::int64_t i = 0; i < terms; ++i) sums += all_sums[group * terms + i];
    map.moments[group] = dispatch::moments_from(sums, map.group_size(), origins[group]);
  });
}

template <class Stored>
void measure_whole(const dispatch::GroupedMap& map, dispatch::Context& context) {
  Slabs slabs(map, kLanes<RealOf<Stored>>, context);
  slabs.for_each<Stored>([&](Slab<Stored> slab, std::int64_t, int) {
    dispatch::Moments* moments = map.moments + (std::exchange(slab.given, nullptr) - map.moments);
    if (slabs.by_columns())
      return void(std::copy_n(slab.moments_of_columns(), slab.groups, moments));
    for (std::int64_t g = 0; g < slab.images * slab.groups; ++g)
      moments[g] = slab.moments_of_run(g);
  });
}

template <class Stored>
void normalize_whole(const dispatch::GroupNormArgs& args, dispatch::Context& context) {
  using Real = RealOf<Stored>;
  using V = Vec<Real>;
  constexpr std::int64_t kAhead = 4096 / sizeof(Stored);  // hardware prefetch stops at each page
  Slabs slabs(args, kLanes<Real>, context);
  const std::int64_t repeats = slabs.repeats();
  const Real* all_weights = channel_values<Real>(args.weight, args.channels(), repeats, 1, context);
  const Real* all_biases = channel_values<Real>(args.bias, args.channels(), repeats, 0, context);
  slabs.for_each<Stored>([&](const Slab<Stored>& given, std::int64_t, int) {
    const Slab<Stored> slab = given;  // a copy, which a store cannot alias
    const Activator<Real> activate(args.activation, args.negative_slope);
    const Activator<Real> finish(args.residual_activation, args.negative_slope);
    const Stored* residual = args.residual.at<Stored>();
    Stored* out = args.out.at<Stored>();
    const bool in_place = out == slab.x || out == residual;
    const auto emit = [&](const Standard<Real>& standard, V weight, V bias, std::int64_t at,
                          auto... lanes) __attribute__((always_inline)) {
      V y = activate(mul_add(standard(slab.read(slab.x, at, lanes...)), weight, bias));
      if (residual != nullptr) y += slab.read(residual, at, lanes...);
      slab.write(out, in_place, at, finish(y), lanes...);
    };
    const Real* weights = all_weights + slab.first_channel * repeats;
    const Real* biases = all_biases + slab.first_channel * repeats;
    if (slabs.by_columns()) {
      given.standardize_columns(args.eps);
      return slab.for_each_stack([&](std::int64_t column,
                                     const auto& for_each_row) __attribute__((always_inline)) {
        const Standard<Real> standard = slab.standard_at(column);
        const V weight = load(weights + column), bias = load(biases + column);
        for_each_row([&](std::int64_t at, std::int64_t, auto... lanes)
                         __attribute__((always_inline)) {
                           slab.prefetch_below(out + at);
                           emit(standard, weight, bias, at, lanes...);
                         });
      });
    }
    const std::int64_t size = slab.group_size(), ahead = std::max(size, kAhead);
    const bool by_planes = slabs.by_planes();
    slab.for_each_run(
        args.eps, [&](const Standard<Real>& standard, std::int64_t begin,
                      std::int64_t channel) __attribute__((always_inline)) {
          const auto run = [&](std::int64_t from, std::int64_t to, const auto& read)
              __attribute__((always_inline)) {
            for_each_vector<Real>(
                from, to, [&](auto at, auto... lanes) __attribute__((always_inline)) {
                  __builtin_prefetch(slab.x + at + ahead, 0, 2);
                  emit(standard, read(weights, at), read(biases, at), at, lanes...);
                });
          };
          if (!by_planes) {
            const std::int64_t shift = channel * repeats - begin;
            return run(begin, begin + size,
                       [&](const Real* values, auto at) { return load(values + (at + shift)); });
          }
          for (std::int64_t at = begin; at < begin + size; at += slab.pixels, ++channel)
            run(at, at + slab.pixels,
                [channel](const Real* values, auto) { return V(values[channel]); });
        });
  });
}

template <class Stored>
void normalize(const dispatch::GroupNormArgs& args, dispatch::Context& context) {
  using Real = RealOf<Stored>;
  const Real* weights = channel_values<Real>(args.weight, args.channels(), 1, 1, context);
  const Real* biases = channel_values<Real>(args.bias, args.channels(), 1, 0, context);
  Shares<Real> shares(args, context);
  const auto rows = shares.template rows<Real>(ColumnCoefficients<Real>::kRows);
  shares.for_each([&](const Share& share, int worker) {
    const ColumnCoefficients<Real> table(args, weights, biases, shares, share, rows[worker]);
    const Activator<Real> activate(args.activation, args.negative_slope);
    const Activator<Real> finish(args.residual_activation, args.negative_slope);
    const Stored *x = args.x.at<Stored>(), *residual = args.residual.at<Stored>();
    Stored* out = args.out.at<Stored>();
    shares.for_each_stack(
        share, [&](const Stack& stack) __attribute__((always_inline)) {
          const Coefficients<Real> coefficients = table.of(stack);
          stack.for_each_row<Real>([&](std::int64_t at,
                                       auto... count) __attribute__((always_inline)) {
            Vec<Real> y = activate(coefficients.apply(stack.read(x + at, count...)));
            if (residual != nullptr) y += stack.read(residual + at, count...);
            stack.write(out + at, finish(y), count...);
          });
        });
  });
}

void group_moments(const dispatch::GroupedMap& map, dispatch::Context& context) {
  const bool whole = map.has_small_groups(context.device, false);
  with_stored(map.x.dtype, [&]<class Stored>(Stored) {
    (whole ? measure_whole<Stored> : measure<Stored>)(map, context);
  });
}

void group_norm(const dispatch::GroupNormArgs& args, dispatch::Context& context) {
  const bool whole = args.has_small_groups(context.device, false);
  with_stored(args.x.dtype, [&]<class Stored>(Stored) {
    (whole ? normalize_whole<Stored> : normalize<Stored>)(args, context);
  });
}

}  // namespace

PERCEPT_REGISTER_CPU(group_moments_stub, group_moments);
PERCEPT_REGISTER_CPU(group_norm_stub, group_norm);

}  // namespace percept::cpu
