#include "aten_ext/cost_volume/lookup.h"

#include <ATen/Context.h>
#include <ATen/ops/empty_like.h>

#include <cmath>

#include "aten_ext/bridge.h"
#include "aten_ext/cost_volume/feature_maps.h"
#include "aten_ext/registration.h"
#include "dispatch/stubs/cost_volume/lookup.h"

namespace percept::aten {
namespace {

using at::Tensor;
using dispatch::Anchor;

// A call's arguments, checked. Errors use the names of the public operator.
class LookupProblem {
 public:
  LookupProblem(const Tensor& f1, at::TensorList levels, const Tensor& position,
                std::int64_t anchor, at::IntArrayRef radius, std::int64_t dilation, bool bilinear,
                double scale)
      : check(anchor == 0 ? "sample_cost_volume" : "pyramid_lookup"),
        f1_(f1),
        levels_(levels),
        position_(position),
        scale_(scale) {
    const auto [ry, rx] = check.pair("radius", radius, 0, dispatch::kMaxRadius);
    window_ = dispatch::Window::centred(
        static_cast<Anchor>(check.in_range("anchor", anchor, 0, 2)), ry, rx,
        check.in_range("dilation", dilation, 1, dispatch::kMaxDilation), bilinear);
    const bool samples = window_.anchor == Anchor::kOffset;
    check.in_range("the number of levels", std::ssize(levels), 1,
                   samples ? 1 : dispatch::kMaxLevels);
    for (const Tensor& level : levels) {
      check_lookup_maps(check, {"f1", f1}, {samples ? "f2" : "each level", level}, window_.anchor);
    }
    check_position({samples ? "offset" : "coords", position});
  }

  const Checks check;

  c10::SymDimVector shape() const {
    const int slow = x_first() ? window_.x.taps : window_.y.taps;
    const int fast = x_first() ? window_.y.taps : window_.x.taps;
    return {f1_.sym_size(0), std::ssize(levels_), slow, fast, f1_.sym_size(2), f1_.sym_size(3)};
  }

  dispatch::View<6> view_of_volume(const Tensor& volume) const {
    dispatch::View<6> view = view_of<6>(volume);
    if (x_first()) {
      std::swap(view.size[2], view.size[3]);
      std::swap(view.stride[2], view.stride[3]);
    }
    return view;
  }

  // Valid while this lives.
  dispatch::LookupInputs inputs() {
    // Whatever the type of the positions, the kernels get their exact values.
    const bool fits_float = position_.element_size() <= 2 || position_.scalar_type() == at::kFloat;
    position_ = position_.to(fits_float ? at::kFloat : at::kDouble);
    const auto channels = static_cast<double>(std::max<std::int64_t>(f1_.size(1), 1));
    const double scale = window_.anchor == Anchor::kOffset ? scale_ : scale_ / std::sqrt(channels);
    dispatch::LookupInputs in{view_of<4>(f1_),       {},      static_cast<int>(levels_.size()),
                              view_of<4>(position_), window_, scale};
    std::transform(levels_.begin(), levels_.end(), in.levels, view_of<4>);
    return in;
  }

 private:
  bool x_first() const { return window_.anchor == Anchor::kFlow; }

  void check_position(Named position) const {
    const Named first{"f1", f1_};
    const Tensor& tensor = position.tensor;
    check.rank(position, 4, "[B, 2, H, W]");
    check.that(
        tensor.sym_size(1) == 2 || (window_.anchor == Anchor::kStereo && tensor.sym_size(1) == 1),
        position.name, " must be [B, 2, H, W], got shape ", tensor.sym_sizes());
    check.that(tensor.is_floating_point() || at::isIntegralType(tensor.scalar_type(), false),
               position.name, " must be floating or integer, got ", tensor.scalar_type());
    check.same_device(position, first);
    check.same_size(position, first, 0, "batch size");
    check.same_size(position, first, 2, "height");
    check.same_size(position, first, 3, "width");
  }

  const Tensor& f1_;
  at::TensorList levels_;
  Tensor position_;
  dispatch::Window window_{};
  double scale_;
};

Tensor lookup_forward(const Tensor& f1, at::TensorList levels, const Tensor& position,
                      std::int64_t anchor, at::IntArrayRef radius, std::int64_t dilation,
                      bool bilinear, double scale) {
  LookupProblem problem(f1, levels, position, anchor, radius, dilation, bilinear, scale);
  Tensor out = empty_result(problem.shape(), f1.options());
  if (!out.is_meta() && out.numel() > 0) {
    run(dispatch::lookup_stub, f1, {problem.inputs(), problem.view_of_volume(out)});
  }
  return out;
}

// Returns the gradients that are wanted, of f1, each level and the positions, in that order.
std::vector<Tensor> lookup_backward(const Tensor& grad, const Tensor& f1, at::TensorList levels,
                                    const Tensor& position, std::int64_t anchor,
                                    at::IntArrayRef radius, std::int64_t dilation, bool bilinear,
                                    double scale, std::array<bool, 3> wanted) {
  LookupProblem problem(f1, levels, position, anchor, radius, dilation, bilinear, scale);
  const auto [f1_wanted, levels_wanted, position_wanted] = wanted;
  problem.check.gradient(grad, problem.shape(), {"f1", f1});
  problem.check.that(bilinear || !position_wanted,
                     "offset has no gradient in mode 'nearest'; pass offset.detach()");

  std::vector<Tensor> grads;
  const auto add_like = [&](const Tensor& map) {
    grads.push_back(at::empty_like(map, map.options(), map.suggest_memory_format()));
  };
  if (f1_wanted) add_like(f1);
  if (levels_wanted) std::for_each(levels.begin(), levels.end(), add_like);

  Tensor slopes;
  if (position_wanted) {
    slopes = empty_result({f1.sym_size(0), 2, f1.sym_size(2), f1.sym_size(3)},
                          f1.options().dtype(c10::promoteTypes(f1.scalar_type(), at::kFloat)));
  }
  if (!grad.is_meta() && grad.numel() == 0) {
    for (Tensor& of_level : grads) of_level.zero_();
  } else if (!grad.is_meta()) {
    dispatch::LookupBackwardArgs args{problem.inputs(),
                                      problem.view_of_volume(grad),
                                      {},
                                      {},
                                      at::globalContext().deterministicAlgorithms()};
    if (f1_wanted) args.grad_f1 = view_of<4>(grads.front());
    std::transform(grads.begin() + f1_wanted, grads.end(), args.grad_levels, view_of<4>);
    if (!grads.empty() && f1.size(1) > 0) run(dispatch::lookup_backward_stub, f1, args);
    if (position_wanted) {
      run(dispatch::lookup_position_grad_stub, f1, {args, args.grad, view_of<4>(slopes)});
    }
  }
  if (position_wanted) {
    grads.push_back(position.sym_size(1) == 2
                        ? slopes.to(position.scalar_type())
                        : slopes.narrow(1, 0, 1).to(position.scalar_type(), false, true));
  }
  return grads;
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  Operator(m,
           "_lookup(Tensor f1, Tensor[] levels, Tensor position, int anchor, int[2] radius, "
           "int dilation, bool bilinear, float scale) -> Tensor")
      .kernel<lookup_forward>()
      .gradient({.subject = "sample_cost_volume or a pyramid",
                 .backward = "_lookup_backward",
                 .of = {"f1", "levels", "position"},
                 .linear_in = {{"f1"}, {"levels"}}})
      .autocast(Cast::kNarrow, {"f1", "levels"})
      .batch_first();

  Operator(m,
           "_lookup_backward(Tensor grad, Tensor f1, Tensor[] levels, Tensor position, int anchor, "
           "int[2] radius, int dilation, bool bilinear, float scale, bool[3] wanted) -> Tensor[]")
      .kernel<lookup_backward>()
      .batch_first();
}

}  // namespace

void check_lookup_maps(const Checks& check, Named f1, Named level, Anchor anchor) {
  check_feature_map(check, f1);
  check_feature_map(check, level);
  check.same_dtype(level, f1);
  check.same_device(level, f1);
  check.same_size(level, f1, 0, "batch size");
  check.same_size(level, f1, 1, "channel count");
  if (anchor == Anchor::kStereo) check.same_size(level, f1, 2, "height");
}

Tensor lookup(const Tensor& f1, at::TensorList levels, const Tensor& position, Anchor anchor,
              at::IntArrayRef radius, std::int64_t dilation, bool bilinear, double scale) {
  static const auto op = find_operator<decltype(lookup_forward)>("percept::_lookup");
  return op.call(f1, levels, position, static_cast<std::int64_t>(anchor), radius, dilation,
                 bilinear, scale);
}

}  // namespace percept::aten
