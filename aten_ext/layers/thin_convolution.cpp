// For tp.freeze alone, so without gradients or autocast.
#include "ops/layers/thin_convolution.h"

#include "aten_ext/described.h"

namespace percept::aten {
namespace {

using ThinConvolution = ops::thin_convolution::Operands<Tensors>;

void convolve_into(Call& call) {
  ThinConvolution op;
  call.read(op);
  const Viewable out = call.argument("out").toTensor();
  ops::thin_convolution::check_tensors<Tensors>(op.input, op.weight, op.bias, out);
  if (!out.is_meta()) out.mutable_data_ptr();  // ends a copy-on-write
  call.run([&](Context& context) {
    ops::thin_convolution::run(context, op.input, op.weight, op.bias, out, op.params);
  });
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  const std::string arguments =
      schema_of_arguments(ThinConvolution().arguments(), Defaults::kWithout);
  Operator(m, "_thin_convolution(" + arguments + ", Tensor(a!) out) -> ()").kernel(convolve_into);
}

}  // namespace
}  // namespace percept::aten
