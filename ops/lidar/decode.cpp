#include "ops/lidar/decode.h"

namespace percept::ops::decode_centers {

Shape<3> result_shape(const Heads& heads, const Params& params) {
  return checked_shape<Views>(heads, params);
}

void run(Context& context, const Heads& heads, const Results& out, const Params& params) {
  const Call call(context);
  const Checks check(kName);
  const Shape<3> shape = result_shape(heads, params);
  const Shape<2> rows{shape[0], shape[1]};
  const DType real = real_type(heads.heatmap.dtype);
  check_result(check, {"boxes", out.boxes}, shape, real);
  check_result(check, {"scores", out.scores}, rows, real);
  check_result(check, {"labels", out.labels}, rows, DType::kInt64);
  if (out.scores.numel() == 0) return;
  const std::int64_t candidates = heads.heatmap.numel() / shape[0];
  check.that(candidates <= INT32_MAX,
             "heatmap must have under 2^31 classes times cells, got shape ",
             shape_of(heads.heatmap));
  check.that(params.top_k <= candidates,
             "top_k must be at most the heatmap's classes times cells (", candidates, "), got ",
             params.top_k);

  dispatch::decode_stub(context,
                        {dense_as(context, DType::kFloat32, heads.heatmap).at<const float>(),
                         shape[0],
                         static_cast<int>(candidates),
                         static_cast<int>(params.top_k),
                         heads.heatmap,
                         heads.offset,
                         heads.height,
                         heads.dims,
                         heads.rotation,
                         heads.velocity,
                         {params.cell_size[0], params.cell_size[1]},
                         {params.origin[0], params.origin[1]},
                         reshaped(out.boxes, Shape<1>{out.boxes.numel()}),
                         reshaped(out.scores, Shape<1>{out.scores.numel()}),
                         out.labels.at<std::int64_t>()});
}

}  // namespace percept::ops::decode_centers
