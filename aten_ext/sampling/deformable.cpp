// deformable_attention. A list of sizes comes as `sides`, H and W in turn, so that it may be
// symbolic and needs no tensor.
#include "ops/sampling/deformable.h"

#include <percept/deformable.h>

#include "aten_ext/described.h"
#include "aten_ext/sampling/softmax_derivative.h"

namespace percept {
namespace aten {
namespace {

namespace deformable = ops::deformable_attention;
using at::Tensor;

// The checked arguments of either operator.
class Attention {
 public:
  Attention(const Tensor& value, const std::optional<Tensor>& sizes, const Tensor& locations,
            const Tensor& weights, at::OptionalIntArrayRef points, bool softmax,
            c10::SymIntArrayRef sides)
      : params{points.value_or(at::IntArrayRef()), softmax,
               at::globalContext().deterministicAlgorithms()} {
    const Checks check(deformable::kName);
    const Tensor tensor = sizes.value_or(Tensor());
    check.that(!points || !points->empty(), "points must be None or have a count for each level");
    check.that(tensor.defined() ? sides.empty() : sides.size() % 2 == 0,
               "sizes must be either a tensor or pairs (H, W), got the sides ", sides);
    const c10::SymInt levels = tensor.defined() ? deformable::checked_levels<Tensors>(tensor)
                                                : c10::SymInt(std::ssize(sides) / 2);
    shape = deformable::checked_shape<Tensors>(value, levels, locations, weights, params);

    if (!tensor.defined()) {
      list(sides, value.sym_size(1));
    } else if (tensor.is_cpu()) {
      listed_ = deformable::listed_sizes(view_of<2>(tensor));
    } else {
      check.same_device({"sizes", tensor}, {"value", value});
      tensor_ = tensor;
    }
  }

  deformable::Sizes sizes() const {
    return tensor_.defined() ? deformable::Sizes(view_of<2>(tensor_)) : listed_;
  }

  deformable::Params params;
  ops::ShapeOf<Tensors, 3> shape;

 private:
  // Symbolic sizes are left to the real call.
  void list(c10::SymIntArrayRef sides, const c10::SymInt& pixels) {
    const auto known = c10::asIntArrayRefSlowOpt(sides);
    if (!known) return;
    for (std::size_t i = 0; i < known->size(); i += 2)
      listed_.emplace_back((*known)[i], (*known)[i + 1]);
    if (const auto count = Tensors::known(pixels)) deformable::check_sizes(listed_, *count);
  }

  std::vector<ops::Pair> listed_;
  Tensor tensor_;
};

Tensor attend(const Tensor& value, const std::optional<Tensor>& sizes, const Tensor& locations,
              const Tensor& weights, at::OptionalIntArrayRef points, bool softmax,
              c10::SymIntArrayRef sides) {
  const Attention op(value, sizes, locations, weights, points, softmax, sides);
  Tensor out = empty_result(op.shape, value.options());
  compute_on(value, [&](Context& context) {
    deformable::run(context, view_of<4>(value), op.sizes(), any_view_of(locations),
                    any_view_of(weights), view_of<3>(out), op.params);
  });
  return out;
}

std::vector<Tensor> attention_backward(const Tensor& grad, const Tensor& value,
                                       const std::optional<Tensor>& sizes, const Tensor& locations,
                                       const Tensor& weights, at::OptionalIntArrayRef points,
                                       bool softmax, c10::SymIntArrayRef sides,
                                       std::array<bool, 3> wanted) {
  const Attention op(value, sizes, locations, weights, points, softmax, sides);
  Checks(deformable::kName).gradient(grad, op.shape, {"value", value});
  const auto gradient = [](const Tensor& of, bool is_wanted) {
    return is_wanted ? empty_result(of.sym_sizes(), of.options()) : Tensor();
  };
  std::vector grads{gradient(value, wanted[0]), gradient(locations, wanted[1]),
                    gradient(weights, wanted[2])};
  compute_on(grad, [&](Context& context) {
    deformable::backward(context, view_of<3>(grad), view_of<4>(value), op.sizes(),
                         any_view_of(locations), any_view_of(weights),
                         {view_of<4>(grads[0]), any_view_of(grads[1]), any_view_of(grads[2])},
                         op.params);
  });
  std::erase_if(grads, [](const Tensor& each) { return !each.defined(); });
  return grads;
}

Values attention_second_derivative(const Request& request) {
  const Tensor weights = tensor_in(request.arguments, "weights").flatten(3);
  return differentiate_through_softmax(request, "value", weights.sym_sizes(), 3);
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  Operator(m,
           "deformable_attention(Tensor value, Tensor? sizes, Tensor locations, Tensor weights, *, "
           "int[]? points=None, bool softmax=False, SymInt[] sides=[]) -> Tensor")
      .kernel<attend>()
      .gradient({.subject = "deformable_attention",
                 .backward = "_deformable_attention_backward",
                 .of = {"value", "locations", "weights"},
                 .linear_in = {{"value"}, {"weights"}},
                 .second = attention_second_derivative})
      .batch_first({"sizes"});
  Operator(m,
           "_deformable_attention_backward(Tensor grad, Tensor value, Tensor? sizes, "
           "Tensor locations, Tensor weights, int[]? points, bool softmax, SymInt[] sides, "
           "bool[3] wanted) -> Tensor[]")
      .kernel<attention_backward>()
      .batch_first({"sizes"});
}

const auto& attention_operator() {
  static const auto op = find_operator<decltype(attend)>("percept::deformable_attention");
  return op;
}

}  // namespace
}  // namespace aten

at::Tensor deformable_attention(const at::Tensor& value, const at::Tensor& sizes,
                                const at::Tensor& locations, const at::Tensor& weights,
                                at::OptionalIntArrayRef points, bool softmax) {
  return aten::attention_operator().call(value, sizes, locations, weights, points, softmax, {});
}

at::Tensor deformable_attention(const at::Tensor& value,
                                at::ArrayRef<std::array<std::int64_t, 2>> sizes,
                                const at::Tensor& locations, const at::Tensor& weights,
                                at::OptionalIntArrayRef points, bool softmax) {
  std::vector<c10::SymInt> sides;
  for (const auto& size : sizes) sides.insert(sides.end(), size.begin(), size.end());
  return aten::attention_operator().call(value, std::nullopt, locations, weights, points, softmax,
                                         sides);
}

}  // namespace percept
