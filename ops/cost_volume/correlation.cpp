#include "ops/cost_volume/correlation.h"

namespace percept::ops::correlation {

Shape<5> result_shape(const View<4>& f1, const View<4>& f2, const Params& params) {
  return checked_shape<Views>(f1, f2, params);
}

void run(Context& context, const View<4>& f1, const View<4>& f2, const View<5>& out,
         const Params& params) {
  const Call call(context);
  check_result(Checks(kName), {"out", out}, result_shape(f1, f2, params), f1.dtype);
  if (is_plain(params) || f1.numel() == 0)
    return shifted_products::run(context, f1, f2, out, shifts_of(params));
  const View<5> products = scratch_products(context, f1, params);
  shifted_products::run(context, converted(context, products.dtype, f1),
                        converted(context, products.dtype, f2), products, shifts_of(params));
  sum_boxes(context, products, out, params, false);
}

}  // namespace percept::ops::correlation
