// For tp.freeze alone, so it has no gradient and no rule for autocast.
#include "ops/layers/pointwise.h"

#include "aten_ext/registration.h"

namespace percept::aten {
namespace {

// A view of rank 0 would stand for an absent tensor.
ops::AnyView view_with_a_dimension(const at::Tensor& tensor) {
  ops::AnyView view = any_view_of(tensor);
  view.rank = std::max(view.rank, 1);
  return view;
}

void pointwise(at::TensorList outs, at::TensorList inputs, at::IntArrayRef steps,
               at::ArrayRef<double> constants) {
  const Checks check(ops::pointwise::kName);
  check.that(!outs.empty(), "outs must not be empty");
  for (const auto& [name, tensors] : {std::pair{"outs", outs}, std::pair{"inputs", inputs}}) {
    for (const at::Tensor& tensor : tensors) {
      ops::pointwise::check_tensor(check, {name, tensor});
      check.same_device({name, tensor}, {"the first of outs", outs.front()});
    }
  }
  compute_on(outs.front(), [&](Context& context) {
    c10::SmallVector<ops::AnyView, 8> targets, sources;
    for (const at::Tensor& out : outs) {
      out.mutable_data_ptr();  // ends a copy-on-write
      targets.push_back(view_with_a_dimension(out));
    }
    for (const at::Tensor& input : inputs) sources.push_back(view_with_a_dimension(input));
    ops::pointwise::run(context, targets, sources, steps, constants);
  });
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  Operator(m,
           "_pointwise(Tensor(a!)[] outs, Tensor[] inputs, int[] steps, float[] constants) -> ()")
      .kernel<pointwise>();
}

}  // namespace
}  // namespace percept::aten
