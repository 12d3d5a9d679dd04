#include "ops/cost_volume/shifted_products.h"

namespace percept::ops {

void shifted_products::run(Context& context, const View<4>& f1, const View<4>& f2,
                           const View<5>& out, const Params& params) {
  if (f1.numel() == 0) return fill(context, out);
  dispatch::shifted_products_stub(
      context, {with_dense_rows(context, f1), with_dense_rows(context, f2), params.ascending(),
                params.factor(f1), params.in_ascending_order(packed(out))});
}

}  // namespace percept::ops
