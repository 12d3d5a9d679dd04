// Separable resampling of [N, C, H, W] into [N, C, Ho, Wo], by tables of indices and weights. It
// stands for interpolation and for average pooling; kernels_common/layers/resample.h has the sum.
#pragma once

#include "kernels_common/layers/resample.h"
#include "ops/layers/arguments.h"

namespace percept::ops::resample {

inline constexpr const char* kName = "_resample";

template <class F>
void check_arguments(TensorOf<F> input, TensorOf<F> rows, TensorOf<F> row_weights,
                     TensorOf<F> columns, TensorOf<F> column_weights, TensorOf<F> out) {
  const Checks<F> check(kName);
  const Named<F> source{"input", input}, target{"out", out};
  for (const Named<F>& map : {source, target}) {
    check.rank(map, 4, "[N, C, H, W]");
    layers::check_type(check, map);
    for (int dim = 0; dim < 4; ++dim) check.size_at_most(map, dim, INT32_MAX, "each size");
  }
  check.same_device(target, source);
  check.same_size(target, source, 0, "batch size");
  check.same_size(target, source, 1, "number of channels");

  const auto check_table = [&](Named<F> indices, Named<F> weights, int dim, const char* what) {
    for (const auto& [table, dtype] :
         {std::pair{indices, DType::kInt32}, std::pair{weights, DType::kFloat32}}) {
      check.rank(table, 2, "[places, taps]");
      check.that(F::dtype(table.tensor) == dtype, table.name, " must be ", name_of(dtype), ", got ",
                 F::type_name(table.tensor));
      check.same_device(table, source);
    }
    check.size_is(indices, 0, target.size(dim), what);
    check.size_at_most(indices, 1, dispatch::ResampleArgs::kMostTaps, "the number of taps");
    check.shape_is(weights, indices.sizes());
  };
  check_table({"rows", rows}, {"row_weights", row_weights}, 2, "taps for each row of out");
  check_table({"columns", columns}, {"column_weights", column_weights}, 3,
              "taps for each column of out");
}

PERCEPT_EXPORT void run(Context& context, const View<4>& input, const View<2>& rows,
                        const View<2>& row_weights, const View<2>& columns,
                        const View<2>& column_weights, const View<4>& out);

}  // namespace percept::ops::resample
