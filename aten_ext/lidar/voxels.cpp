// From clouds to pillars.
#include <percept/lidar.h>

#include "aten_ext/described.h"
#include "ops/lidar/points.h"
#include "ops/lidar/reduce_voxels.h"

namespace percept {
namespace aten {
namespace {

using at::Tensor;
using Doubles = at::ArrayRef<double>;

using Reduce = ops::reduce_voxels::Description<Tensors>;

// With the data's number of rows, unless it is padded. On meta tensors that is left to Python.
template <class Description>
Operator define_with_padding(torch::Library& library) {
  return Operator(library, schema_of<Description>(", *, bool padded=False"))
      .data_dependent_kernel([](Call& call) {
        Description op;
        call.read(op);
        op.call(call, call.argument("padded").toBool() || call.first().is_meta());
      });
}

// What the backward pass takes: each point's voxel stands in for the coords.
struct Reduced {
  static constexpr const char* kName = Reduce::kName;
  Viewable features, voxels;
  ops::reduce_voxels::Params params;

  Arguments arguments() {
    return {{"features", &features},
            {"voxels", &voxels},
            {"reduce", ops::Choice(&params.reduce, ops::reduce_voxels::kReductions)}};
  }
};

// The caller may change that result in place.
void copy_voxels(Values& call) { call["voxels"] = tensor_in(call, "voxels").clone(); }

Gradients reduce_backward(const Reduced& op, const Viewable& grad, std::array<bool, 1>) {
  const auto shape =
      ops::reduce_voxels::checked_gradient_shape<Tensors>(grad, op.features, op.voxels);
  const Viewable out = empty_result(shape, grad.options());
  compute_on(out, [&](Context& context) {
    ops::reduce_voxels::backward(context, grad, op.features, op.voxels, out, op.params);
  });
  return {out};
}

// The gradient is linear in `grad`. A maximum is the sum over the points that have won.
Values differentiate_reduce_backward(const Request& request) {
  if (!has(request.wanted, "grad")) return {};
  Values arguments = request.arguments;
  const Tensor grad = tensor_in(arguments, "grad"), voxels = tensor_in(arguments, "voxels");
  const std::string reduce = arguments.at("reduce").toStringRef();
  Tensor reached = tensor_in(request.incoming, "features");
  if (reduce == "max") {
    arguments["grad"] = grad.new_ones_symint(grad.sym_sizes());
    const Values won = call_backward_operator({request.derivative, arguments, {"features"}});
    reached = reached.masked_fill(tensor_in(won, "features").eq(0), 0);
  }
  const auto padded =
      reduce_voxels(reached, voxels.unsqueeze(1), reduce == "max" ? "sum" : reduce, true);
  return {{"grad", std::get<0>(padded).slice_symint(0, 0, grad.sym_size(0))}};
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  define<ops::merge_sweeps::Description<Tensors>>(m).no_gradient();
  define<ops::point_cells::Description<Tensors>>(m).no_gradient();
  define_with_padding<ops::voxelize::Description<Tensors>>(m).no_gradient();
  define_with_padding<ops::voxelize_batch::Description<Tensors>>(m).no_gradient();
  define<ops::pillar_features::Description<Tensors>>(m).no_gradient();
  define_backward(m, reduce_backward);
  define_with_padding<Reduce>(m).gradient({.subject = "reduce_voxels",
                                           .backward = "_reduce_voxels_backward",
                                           .of = {"features"},
                                           .for_backward = copy_voxels,
                                           .second = differentiate_reduce_backward});
}

}  // namespace
}  // namespace aten

std::tuple<at::Tensor, at::Tensor, at::Tensor> voxelize(const at::Tensor& points,
                                                        aten::Doubles voxel_size,
                                                        aten::Doubles point_range,
                                                        std::int64_t max_points,
                                                        std::int64_t max_voxels, bool padded) {
  static const auto op = aten::find_operator<decltype(voxelize)>("percept::voxelize");
  return op.call(points, voxel_size, point_range, max_points, max_voxels, padded);
}

std::tuple<at::Tensor, at::Tensor, at::Tensor> voxelize_batch(
    at::TensorList clouds, aten::Doubles voxel_size, aten::Doubles point_range,
    std::int64_t max_points, std::int64_t max_voxels, bool padded) {
  static const auto op = aten::find_operator<decltype(voxelize_batch)>("percept::voxelize_batch");
  return op.call(clouds, voxel_size, point_range, max_points, max_voxels, padded);
}

std::tuple<at::Tensor, at::Tensor, at::Tensor> reduce_voxels(const at::Tensor& features,
                                                             const at::Tensor& coords,
                                                             std::string_view reduce, bool padded) {
  static const auto op = aten::find_operator<decltype(reduce_voxels)>("percept::reduce_voxels");
  return op.call(features, coords, reduce, padded);
}

at::Tensor pillar_features(const at::Tensor& voxels, const at::Tensor& coords,
                           const at::Tensor& counts, aten::Doubles voxel_size,
                           aten::Doubles point_range, std::int64_t center_axes, bool relative) {
  static const auto op = aten::find_operator<decltype(pillar_features)>("percept::pillar_features");
  return op.call(voxels, coords, counts, voxel_size, point_range, center_axes, relative);
}

at::Tensor merge_sweeps(at::TensorList clouds, const at::Tensor& poses, const at::Tensor& lags,
                        double ego_radius) {
  static const auto op = aten::find_operator<decltype(merge_sweeps)>("percept::merge_sweeps");
  return op.call(clouds, poses, lags, ego_radius);
}

at::Tensor point_cells(const at::Tensor& points, aten::Doubles voxel_size,
                       aten::Doubles point_range) {
  static const auto op = aten::find_operator<decltype(point_cells)>("percept::point_cells");
  return op.call(points, voxel_size, point_range);
}

}  // namespace percept
