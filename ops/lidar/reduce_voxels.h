// reduce_voxels.
#pragma once

#include <percept/ops/lidar.h>

#include "kernels_common/lidar/voxelize.h"
#include "ops/description.h"
#include "ops/layout.h"

namespace percept::ops::reduce_voxels {

inline constexpr char kName[] = "reduce_voxels";

template <class F>
ShapeOf<F, 2> checked_features(const Checks<F>& check, const Named<F>& values) {
  check.rank(values, 2, "[N, C]");
  check.floating(values);
  check.size_at_most(values, 0, dispatch::kMaxPoints, "length");
  return {values.size(0), values.size(1)};
}

// That of the padded features.
template <class F>
ShapeOf<F, 2> checked_shape(TensorOf<F> features, TensorOf<F> coords, bool padded) {
  const Checks<F> check(kName);
  const Named<F> values{"features", features}, cells{"coords", coords};
  auto shape = checked_features(check, values);
  check.rank(cells, 2, "[N, K]");
  check.integral(cells);
  check.same_size(cells, values, 0, "length");
  check.same_device(cells, values);
  check.in_range("the number of columns of coords", F::known(cells.size(1)).value_or(1), 1,
                 INT32_MAX);
  const bool is_unsigned = F::dtype(coords) == DType::kUInt8 || F::dtype(coords) == DType::kUInt16;
  check.that(!padded || !is_unsigned, "coords must be signed, to be padded with -1, got ",
             F::type_name(coords));
  return shape;
}

template <class F>
ShapeOf<F, 2> checked_gradient_shape(TensorOf<F> grad, TensorOf<F> features, TensorOf<F> voxels) {
  const Checks<F> check(kName);
  const Named<F> given{"grad", grad}, values{"features", features}, owners{"voxels", voxels};
  auto shape = checked_features(check, values);
  check.rank(owners, 1, "[N]");
  check.integral(owners);
  check.same_size(owners, values, 0, "length");
  check.same_device(owners, values);
  check.rank(given, 2, "[V, C]");
  check.size_at_most(given, 0, dispatch::kMaxPoints, "length");
  check.same_size(given, values, 1, "number of channels");
  check.same_dtype(given, values);
  check.same_device(given, values);
  return shape;
}

template <class F>
struct Description {
  static constexpr const char* kName = reduce_voxels::kName;
  static constexpr std::array kResults{"features", "coords", "voxels"};
  Tensor<F> features, coords;
  Params params{};

  Arguments<F> arguments() {
    return {{"features", &features},
            {"coords", &coords},
            {"reduce", Choice(&params.reduce, kReductions)}};
  }
  void call(Binding<F>& binding, bool padded = true) const {
    const auto shape = checked_shape<F>(features, coords, padded);
    Tensor<F> reduced, cells, voxels;
    const auto make = [&](const typename F::Int& rows) {
      reduced = binding.result(ShapeOf<F, 2>{rows, shape[1]}, features);
      cells = binding.result(ShapeOf<F, 2>{rows, F::sizes(coords)[1]}, coords);
      voxels = binding.result(ShapeOf<F, 1>{shape[0]}, DType::kInt64);
    };
    if (padded) make(shape[0]);
    binding.run([&](Context& context) {
      if (padded) return run(context, features, coords, Results{reduced, cells, voxels}, params);
      const auto allocate = [&](std::int64_t rows) {
        return make(rows), Results{reduced, cells, voxels};
      };
      run(context, features, coords, allocate, params);
    });
  }
};

}  // namespace percept::ops::reduce_voxels
