#include "ops/layers/resample.h"

#include "ops/overlap.h"

namespace percept::ops::resample {

void run(Context& context, const View<4>& input, const View<2>& rows, const View<2>& row_weights,
         const View<2>& columns, const View<2>& column_weights, const View<4>& out) {
  check_arguments<Views>(input, rows, row_weights, columns, column_weights, out);
  const Checks check(kName);
  layers::check_writable(check, {"out", out});
  check_apart(check, {{"out", out}},
              {{"input", input},
               {"rows", rows},
               {"row_weights", row_weights},
               {"columns", columns},
               {"column_weights", column_weights}});

  const Call call(context);
  if (input.numel() == 0 || rows.numel() == 0 || columns.numel() == 0) return fill(context, out);
  const auto table = [&](const View<2>& indices, const View<2>& weights) {
    return dispatch::ResampleArgs::Table{
        dense_as(context, indices.dtype, indices).at<const std::int32_t>(),
        dense_as(context, weights.dtype, weights).at<const float>(),
        static_cast<int>(indices.size[1])};
  };
  dispatch::resample_stub(context,
                          {input, out, table(rows, row_weights), table(columns, column_weights)});
}

}  // namespace percept::ops::resample
