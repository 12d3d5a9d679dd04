// Deformable attention.
#pragma once

#include <percept/ops/deformable.h>

#include <cmath>

#include "kernels_common/sampling/deformable.h"
#include "ops/description.h"

namespace percept::ops::deformable_attention {

inline constexpr char kName[] = "deformable_attention";

// The number of levels in a tensor of sizes. Its device is the caller's to check.
template <class F>
typename F::Int checked_levels(TensorOf<F> given) {
  const Checks<F> check(kName);
  const Named<F> sizes{"sizes", given};
  check.rank(sizes, 2, "[L, 2]");
  check.size_is(sizes, 1, 2, "a height and a width for each level");
  check.that(F::dtype(given) == DType::kInt32 || F::dtype(given) == DType::kInt64,
             "sizes must be int32 or int64, got ", F::type_name(given));
  return sizes.size(0);
}

template <class F>
ShapeOf<F, 3> checked_shape(TensorOf<F> pixels, const typename F::Int& levels, TensorOf<F> places,
                            TensorOf<F> shares, const Params& params) {
  const Checks<F> check(kName);
  const Named<F> value{"value", pixels}, locations{"locations", places}, weights{"weights", shares};
  const bool is_flat = !params.points.empty();
  check.rank(value, 4, "[B, S, G, D]");
  check.floating(value);
  check.size_at_most(value, 1, dispatch::kMaxDeformablePixels, "number of pixels");
  check.size_at_most(value, 3, dispatch::kMaxChannels, "number of channels");
  check.in_range("the number of levels in sizes", F::known(levels).value_or(1), 1,
                 dispatch::kMaxLevels);

  check.rank(locations, is_flat ? 5 : 6,
             is_flat ? "[B, Q, G, P, 2], as points is given"
                     : "[B, Q, G, L, K, 2], unless points is given");
  check.floating(locations);
  check.same_device(locations, value);
  check.same_size(locations, value, 0, "batch size");
  check.same_size(locations, value, 2, "number of groups");
  check.size_is(locations, -1, 2, "an x and a y for each point");
  if (is_flat) {
    const std::int64_t counts = std::ssize(params.points);
    check.that(F::equal(levels, counts), "points must have a count for each level (", levels,
               "), got ", params.points);
    std::int64_t total = 0;
    for (const std::int64_t count : params.points)
      total += check.in_range("each of points", count, 0, dispatch::kMaxDeformablePoints);
    check.in_range("the sum of points", total, 0, dispatch::kMaxDeformablePoints);
    check.size_is(locations, 3, total, "as many points as their counts add up to");
  } else {
    check.size_is(locations, 3, levels, "as many levels as sizes");
    check.that(
        locations.known_size(4) <= dispatch::kMaxDeformablePoints / F::known(levels).value_or(1),
        "the points of all levels must be at most ", dispatch::kMaxDeformablePoints,
        ", got locations of shape ", locations.sizes());
  }

  check.shape_is(weights, locations.sizes().first(locations.sizes().size() - 1));
  check.floating(weights);
  check.same_device(weights, value);
  return {value.size(0), locations.size(1), value.size(2) * value.size(3)};
}

// Sizes on the host are those of `pixels` pixels.
void check_sizes(Span<const Pair> sizes, std::int64_t pixels);

// Those of a checked tensor in the host's memory.
std::vector<Pair> listed_sizes(const View<2>& sizes);

// The runtimes' node. PyTorch's operator also takes a list of symbolic sizes, so it has a schema of
// its own.
template <class F>
struct Description {
  static constexpr const char* kName = deformable_attention::kName;
  static constexpr std::array kResults{"out"};
  Tensor<F> value, sizes, locations, weights;
  Span<const double> points;
  bool softmax = Params{}.softmax;

  Arguments<F> arguments() {
    return {{"value", &value},
            {"sizes", &sizes},
            {"locations", &locations},
            {"weights", &weights},
            {"*"},
            {"points", &points, kOptional},
            {"softmax", &softmax}};
  }
  void call(Binding<F>& binding) const {
    const Checks<F> check(kName);
    std::vector<std::int64_t> counts;
    for (const double count : points) {
      check.that(count == std::floor(count) && std::abs(count) < 0x1p63,
                 "points must be integers, got ", points);
      counts.push_back(static_cast<std::int64_t>(count));
    }
    const Params params{counts, softmax};
    const auto shape =
        checked_shape<F>(value, checked_levels<F>(sizes), locations, weights, params);
    check.same_device({"sizes", sizes}, {"value", value});
    const Tensor<F> out = binding.result(shape, value);
    binding.run([&](Context& context) {
      run(context, value, sizes.operator View<2>(), locations, weights, out, params);
    });
  }
};

// The levels of checked arguments. It checks the sizes, unless they are on a GPU.
dispatch::DeformableLevels kernel_levels(const Context& context, const View<4>& value,
                                         const Sizes& sizes, const AnyView& weights,
                                         const Params& params);

// What the kernels take, from checked arguments that are not empty.
dispatch::DeformableInputs kernel_inputs(Context& context, const View<4>& value,
                                         const dispatch::DeformableLevels& levels,
                                         const AnyView& locations, const AnyView& weights,
                                         const Params& params);

// [B, Q, G D] as [B, Q, G, D].
View<4> by_groups(const View<3>& view, const View<4>& value);

}  // namespace percept::ops::deformable_attention
