#include "ops/cost_volume/groupwise.h"

namespace percept::ops::groupwise_cost_volume {

Shape<5> result_shape(const View<4>& left, const View<4>& right, const Params& params) {
  return checked_shape<Views>(left, right, params);
}

void run(Context& context, const View<4>& left, const View<4>& right, const View<5>& out,
         const Params& params) {
  const Call call(context);
  check_result(Checks(kName), {"out", out}, result_shape(left, right, params), left.dtype);
  const auto grouped = [&](const auto& view) {
    return groups_as_images(context, view, params.groups);
  };
  shifted_products::run(context, grouped(left), grouped(right), grouped(packed(out)),
                        shifts_of(params));
}

}  // namespace percept::ops::groupwise_cost_volume
