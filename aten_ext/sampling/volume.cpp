// lookup_volume.
#include "ops/sampling/volume.h"

#include <percept/sampling.h>

#include "aten_ext/bridge.h"
#include "aten_ext/registration.h"

namespace percept {
namespace aten {
namespace {

using at::Tensor;
using VolumeStrides = std::optional<at::ArrayRef<double>>;

ops::lookup_volume::Params volume_params(std::int64_t radius, VolumeStrides strides) {
  if (!strides) return {radius};
  Checks(ops::lookup_volume::kName)
      .that(!strides->empty(), "strides must be None or have one value for each level, got []");
  return {radius, {strides->data(), strides->size()}};
}

Tensor volume_forward(at::TensorList volumes, const Tensor& position, std::int64_t radius,
                      VolumeStrides strides) {
  const auto params = volume_params(radius, strides);
  const auto shape = ops::lookup_volume::checked_shape<Tensors>(volumes, position, params);
  Tensor out = empty_result(shape, volumes[0].options());
  compute_on(out, [&](Context& context) {
    ops::lookup_volume::run(context, views_of<5>(volumes), view_of<4>(position), view_of<4>(out),
                            params);
  });
  return out;
}

// Returns the gradients that are wanted, of each volume and then of the position.
std::vector<Tensor> volume_backward(const Tensor& grad, at::TensorList volumes,
                                    const Tensor& position, std::int64_t radius,
                                    VolumeStrides strides, std::array<bool, 2> wanted) {
  const auto params = volume_params(radius, strides);
  const auto shape = ops::lookup_volume::checked_shape<Tensors>(volumes, position, params);
  Checks(ops::lookup_volume::kName).gradient(grad, shape, {"the volumes", volumes[0]});
  std::vector<Tensor> grads;
  if (wanted[0]) std::ranges::transform(volumes, std::back_inserter(grads), empty_result_like);
  const Tensor of_position =
      wanted[1] ? empty_result(position.sym_sizes(), position.options()) : Tensor();
  compute_on(grad, [&](Context& context) {
    ops::lookup_volume::backward(context, view_of<4>(grad), views_of<5>(volumes),
                                 view_of<4>(position),
                                 {views_of<5>(grads), view_of<4>(of_position)}, params);
  });
  if (wanted[1]) grads.push_back(of_position);
  return grads;
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  Operator(m,
           "lookup_volume(Tensor[] volumes, Tensor position, int radius=4, *, "
           "float[]? strides=None) -> Tensor")
      .kernel<volume_forward>()
      .gradient({.subject = "lookup_volume",
                 .backward = "_lookup_volume_backward",
                 .of = {"volumes", "position"},
                 .linear_in = {{"volumes"}}})
      .autocast(Cast::kWidest, {"volumes"})
      .batch_first();

  Operator(m,
           "_lookup_volume_backward(Tensor grad, Tensor[] volumes, Tensor position, int radius, "
           "float[]? strides, bool[2] wanted) -> Tensor[]")
      .kernel<volume_backward>()
      .batch_first();
}

}  // namespace
}  // namespace aten

at::Tensor lookup_volume(at::TensorList volumes, const at::Tensor& position, std::int64_t radius,
                         std::optional<at::ArrayRef<double>> strides) {
  static const auto op =
      aten::find_operator<decltype(aten::volume_forward)>("percept::lookup_volume");
  return op.call(volumes, position, radius, strides);
}

}  // namespace percept
