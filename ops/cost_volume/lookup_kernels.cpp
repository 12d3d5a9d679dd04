#include "ops/cost_volume/lookup_kernels.h"

namespace percept::ops::lookup {
namespace {

// As the kernels take it: absent if it is empty.
View<4> checked_gradient(const Checks<>& check, const char* name, const View<4>& grad,
                         const View<4>& map) {
  check_result_type(check, {name, grad}, map.size, map.dtype);
  if (grad.numel() == 0) return channels_last(nullptr, grad.dtype, shape_of(grad));
  if (is_channels_last(grad) && (grad.stride[1] == 1 || !is_contiguous(grad)))
    return channels_last(grad.data, grad.dtype, shape_of(grad));
  check.that(is_contiguous(grad), name, " must be contiguous or channels-last");
  return packed(grad);
}

}  // namespace

dispatch::LookupInputs kernel_inputs(Context& context, const View<4>& f1, Levels levels,
                                     const View<5>& position, const dispatch::Window& window,
                                     double scale, std::span<const double> strides) {
  // Whatever the type of the positions, the kernels get their exact values.
  const bool fits_float = element_size(position.dtype) <= 2 || position.dtype == DType::kFloat32;
  dispatch::LookupInputs in{
      f1,
      {},
      static_cast<int>(levels.size()),
      converted(context, fits_float ? DType::kFloat32 : DType::kFloat64, position),
      window,
      scale,
      {},
      {{{}, f1.size[0]}, {{}, levels[0].size[0]}}};
  for (std::size_t l = 0; l < levels.size(); ++l)
    in.levels[l] = levels[l], in.strides[l] = dispatch::Stride::of(stride_of(strides, l));
  return in;
}

View<7> with_taps_y_first(View<7> volume, Order order) {
  if (order == Order::kXY)
    std::swap(volume.size[3], volume.size[4]), std::swap(volume.stride[3], volume.stride[4]);
  return volume;
}

void take_gradients(const Checks<>& check, const char* f1_name, const View<4>& f1, Levels levels,
                    const LookupGradients& grads, dispatch::LookupBackwardArgs& args) {
  check.that(grads.levels.empty() || grads.levels.size() == levels.size(), "all ", levels.size(),
             " levels or none must have a gradient, got ", grads.levels.size());
  if (Views::is_given(grads.f1)) args.grad_f1 = checked_gradient(check, f1_name, grads.f1, f1);
  for (std::size_t l = 0; l < grads.levels.size(); ++l) {
    args.grad_levels[l] =
        checked_gradient(check, "each level's gradient", grads.levels[l], levels[l]);
  }
  args.deterministic = grads.deterministic;
}

View<5> slopes_for(Context& context, DType features, const View<5>& wanted) {
  Shape<5> shape = shape_of(wanted);
  const bool fits = wanted.dtype == real_type(features) && shape[2] == 2;
  shape[2] = 2;
  return fits ? packed(wanted) : scratch_view(context, real_type(features), shape);
}

void finish_slopes(Context& context, View<5> slopes, const View<5>& wanted) {
  slopes.size[2] = wanted.size[2];
  copy_unless_same(context, slopes, wanted);
}

}  // namespace percept::ops::lookup
