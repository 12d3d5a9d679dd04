// For tp.freeze alone, so it has no gradient and no rule for autocast.
#include "ops/layers/resample.h"

#include "aten_ext/registration.h"

namespace percept::aten {
namespace {

void resample(const at::Tensor& input, const at::Tensor& rows, const at::Tensor& row_weights,
              const at::Tensor& columns, const at::Tensor& column_weights, at::Tensor& out) {
  ops::resample::check_arguments<Tensors>(input, rows, row_weights, columns, column_weights, out);
  compute_on(out, [&](Context& context) {
    out.mutable_data_ptr();  // ends a copy-on-write
    ops::resample::run(context, view_of<4>(input), view_of<2>(rows), view_of<2>(row_weights),
                       view_of<2>(columns), view_of<2>(column_weights), view_of<4>(out));
  });
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  Operator(m,
           "_resample(Tensor input, Tensor rows, Tensor row_weights, Tensor columns, "
           "Tensor column_weights, Tensor(a!) out) -> ()")
      .kernel<resample>();
}

}  // namespace
}  // namespace percept::aten
