#include "ops/cost_volume/shifted_products.h"

namespace percept::ops {

void shifted_products::run(Context& context, const View<4>& f1, const View<4>& f2,
                           const View<5>& out, const Params& params) {
  if (f1.numel() == 0) return fill(context, out);
  bool declined = false;
  dispatch::shifted_products_stub(
      context, {f1, f2, params.ascending(), params.factor(f1), params.in_ascending_order(out),
                params.pixel_stride(), &declined});
  if (!declined) return;
  if (!dispatch::have_dense_rows(out)) {
    const View<5> dense = dense_place(context, out.dtype, out);
    run(context, f1, f2, dense, params);
    return copy_unless_same(context, dense, out);
  }
  if (!dispatch::have_dense_rows(f1, f2) || f1.dtype != out.dtype) {
    const auto plain = [&](const View<4>& map) {
      return with_dense_rows(context, converted(context, out.dtype, map));
    };
    return run(context, plain(f1), plain(f2), out, params);
  }
  const FullVolume volume(context, out, f1, params.stride);
  run(context, f1, f2, volume.all, params.without_stride());
  copy(context, volume.kept, out);
}

}  // namespace percept::ops
