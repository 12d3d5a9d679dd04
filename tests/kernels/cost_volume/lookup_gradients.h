// Holds the lookup's gradients to a float64 reference.
#pragma once

#include <gtest/gtest.h>

#include "tests/kernels/cost_volume/lookup_problem.h"
#include "tests/support/backend.h"

namespace percept::test {

struct LookupGradients {
  Array f1, position;
  std::vector<Array> levels;
};

inline LookupGradients reference_gradients(const LookupProblem& p, const Array& grad) {
  LookupGradients out{Array(p.f1.shape()), Array(p.position.shape()), {}};
  for (const Array& level : p.levels) out.levels.emplace_back(level.shape());
  const bool moves_in_y = p.c.anchor != Anchor::kStereo;
  p.for_each_tap([&](const LookupProblem::Tap& t) {
    double& along_x = out.position(t.edge, t.centre, 0, t.y, t.x);
    double& along_y = out.position(t.edge, t.centre, 1, t.y, t.x);
    if (t.is_nan()) along_x = NAN, along_y = moves_in_y ? NAN : 0;
    const double stride = p.inputs.strides[t.level].value;
    for (const auto& k : p.corners(t)) {
      double dot = 0;
      for (int c = 0; c < p.c.channels; ++c) {
        const double g = LookupProblem::kScale * p.element(grad, t, c);
        const double own = p.f1(t.query, c, t.y, t.x),
                     other = p.levels[t.level](t.map, c, k.y, k.x);
        out.f1(t.query, c, t.y, t.x) += g * k.weight_y * k.weight_x * other;
        out.levels[t.level](t.map, c, k.y, k.x) += g * k.weight_y * k.weight_x * own;
        dot += g * own * other;
      }
      along_x += k.weight_y * k.slope_x * dot / stride;
      if (moves_in_y) along_y += k.slope_y * k.weight_x * dot / stride;
    }
  });
  return out;
}

inline void check_features(const LookupProblem& p, const dispatch::View<7>& grad,
                           bool deterministic, const LookupGradients& expected) {
  const DType dtype = grad.dtype;
  const Layout layout = p.c.layout == Layout::kGapped ? Layout::kContiguous : p.c.layout;
  const DeviceArray grad_f1(p.f1.shape(), dtype, layout);
  std::vector<DeviceArray> grad_levels;
  dispatch::LookupBackwardArgs args{p.inputs, grad, grad_f1.view<4>(), {}, deterministic};
  for (int l = 0; l < p.c.levels; ++l) {
    const auto view = grad_levels.emplace_back(p.levels[l].shape(), dtype, layout).view<4>();
    if (view.numel() > 0) args.grad_levels[l] = view;
  }
  TestContext context(3);
  p.c.sweep_groups > 0 ? dispatch::sweep_backward_stub(context, args)
                       : dispatch::lookup_backward_stub(context, args);
  EXPECT_STREQ(context.served_by, expected_kernel());
  EXPECT_TRUE(is_close(grad_f1.read(), expected.f1, dtype));
  for (int l = 0; l < p.c.levels; ++l) {
    EXPECT_TRUE(is_close(grad_levels[l].read(), expected.levels[l], dtype)) << "level " << l;
  }
}

inline void check_lookup_gradients(const LookupProblem& p) {
  const DType dtype = p.inputs.f1.dtype;
  const Array grad = Array::random(p.out_shape(), dtype, 20);
  const DeviceArray grad_on_device(grad, dtype,
                                   p.c.sweep_groups > 0 ? Layout::kContiguous : p.c.layout);
  const LookupGradients expected = reference_gradients(p, grad);
  check_features(p, grad_on_device.view<7>(), false, expected);
  if (device_type() == dispatch::DeviceType::kCuda) {
    check_features(p, grad_on_device.view<7>(), true, expected);
  }
  if (!p.c.bilinear) return;

  const DType real = dtype == DType::kFloat64 ? dtype : DType::kFloat32;
  const DeviceArray slopes(p.position.shape(), real);
  TestContext context;
  const dispatch::LookupPositionGradArgs args{p.inputs, grad_on_device.view<7>(), slopes.view<5>()};
  p.c.sweep_groups > 0 ? dispatch::sweep_position_grad_stub(context, args)
                       : dispatch::lookup_position_grad_stub(context, args);
  EXPECT_STREQ(context.served_by, expected_kernel());
  EXPECT_TRUE(is_close(slopes.read(), expected.position, real));
}

}  // namespace percept::test
