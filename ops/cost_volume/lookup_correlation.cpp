#include "kernels_common/cost_volume/sweep.h"
#include "ops/cost_volume/lookup.h"

namespace percept::ops {

View<7> lookup::sweep_volume(const View<4>& volume, const dispatch::LookupInputs& in,
                             const Params& params) {
  return reshaped(volume, Shape<7>{volume.size[0], in.level_count, params.groups,
                                   in.position.size[1], 1, volume.size[2], volume.size[3]});
}

void lookup::windows_or_sweep(Context& context, const dispatch::LookupInputs& in,
                              const View<4>& out, const Params& params) {
  if (!is_sweep(params) || is_better_planar(context, in, params))
    return windows(context, in, out, params);
  const View<4> planes = dense_place(context, out.dtype, out);
  dispatch::sweep_stub(context, {in, sweep_volume(planes, in, params)});
  copy_unless_same(context, planes, out);
}

Shape<4> lookup_correlation::result_shape(const Inputs& inputs, const Params& params) {
  return lookup::checked_shape<Views>(inputs, {params});
}

void lookup_correlation::run(Context& context, const Inputs& in, const View<4>& out,
                             const Params& params) {
  lookup::run(context, {in.query, in.maps, in.coords, in.query_index, in.map_index}, out, {params},
              lookup::windows_or_sweep);
}

Shape<5> sample_cost_volume::result_shape(const View<4>& f1, const View<4>& f2,
                                          const View<4>& offset, const Params& params) {
  return checked_shape<Views>(f1, f2, offset, params);
}

void sample_cost_volume::run(Context& context, const View<4>& f1, const View<4>& f2,
                             const View<4>& offset, const View<5>& out, const Params& params) {
  const View<5> volume = checked_volume(Checks(lookup::kSampleNames.op), "out", out,
                                        result_shape(f1, f2, offset, params), f1.dtype);
  lookup::run(context, {f1, {&f2, 1}, offset}, with_taps_joined(volume), lookup::Params::of(params),
              lookup::windows_or_sweep);
}

}  // namespace percept::ops
