// The general lookup. Radius 0 is a sweep; any other is a window lookup for each group.
#pragma once

#include "ops/cost_volume/lookup_kernels.h"

namespace percept::ops::lookup_correlation {

inline constexpr char kName[] = "lookup_correlation";

// `images` is the query or a map, and `index` chooses among its images.
template <class F>
void check_index(const Checks<F>& check, Named<F> index, Named<F> images, Named<F> coords) {
  if (!F::is_given(index.tensor)) {
    return check.that(!F::known(images.size(0)) || images.known_size(0) >= coords.known_size(0),
                      images.name, " must have an image for each of the ", coords.size(0),
                      " edges unless ", index.name, " is given, got shape ", images.sizes());
  }
  check.rank(index, 1, "[E]");
  check.integral(index);
  check.same_device(index, images);
  check.size_is(index, 0, coords.size(0), "one value for each edge of coords");
  check.size_at_most(images, 0, dispatch::kMaxIndexedImages, "number of images");
}

// `places` is [E, T, 2, H, W] or [E, 2, H, W].
template <class F>
ShapeOf<F, 4> checked_shape(TensorOf<F> features, const auto& maps, TensorOf<F> places,
                            TensorOf<F> query_index, TensorOf<F> map_index, const Params& params) {
  const Checks<F> check(kName);
  const Named<F> query{"query", features}, coords{"coords", places};
  check.in_range("radius", params.radius, 0, dispatch::kMaxRadius);
  check.in_range("the number of maps", std::ssize(maps), 1, dispatch::kMaxLevels);
  check.in_range("groups", params.groups, 1, dispatch::kMaxChannels);
  check_strides(kName, params.strides, std::size(maps));
  check_feature_map(check, query);
  check.that(F::equal(query.size(1) % params.groups, 0), "groups must divide the ", query.size(1),
             " channels, got ", params.groups);
  for (const auto& each : maps) {
    const Named<F> map{"each map", each};
    check_feature_map(check, map);
    check.same_dtype(map, query);
    check.same_device(map, query);
    check.same_size(map, query, 1, "channel count");
    check.same_size(map, {"the first", maps[0]}, 0, "number of images");
  }

  constexpr char kLayout[] = "[E, T, 2, H, W] or [E, 2, H, W]";
  check.exists(coords, kLayout);
  const std::size_t rank = coords.sizes().size();
  check.that((rank == 4 || rank == 5) && F::equal(coords.size(-3), 2), "coords must be ", kLayout,
             ", got shape ", coords.sizes());
  check.that(F::dtype(places).has_value(), "coords must be floating or integer, got ",
             F::type_name(places));
  check.same_device(coords, query);
  check.same_size(coords, query, -2, "height");
  check.same_size(coords, query, -1, "width");
  if (rank == 5) check.size_at_most(coords, 1, dispatch::kMaxCentres, "number of centres");
  check_index(check, {"query_index", query_index}, query, coords);
  check_index(check, {"map_index", map_index}, {"each map", maps[0]}, coords);

  const std::int64_t per_centre =
      std::ssize(maps) * params.groups * (2 * params.radius.y + 1) * (2 * params.radius.x + 1);
  check.that(per_centre <= dispatch::kMaxTapsPerCentre,
             "maps, groups and radius must give at most ", dispatch::kMaxTapsPerCentre,
             " results for each centre, got ", per_centre);
  return {coords.size(0), (rank == 5 ? coords.size(1) : 1) * per_centre, query.size(2),
          query.size(3)};
}

inline bool is_sweep(const Params& params) { return params.radius.y == 0 && params.radius.x == 0; }

// What the kernels take, from checked arguments. `volume` is the result or its gradient.
dispatch::LookupInputs kernel_inputs(Context& context, const Inputs& inputs, const Params& params);
View<7> sweep_volume(const View<4>& volume, const Inputs& inputs, const Params& params);

// One group's share of those, for a window lookup.
dispatch::LookupInputs group_inputs(dispatch::LookupInputs all, std::int64_t group,
                                    const Params& params);
View<7> group_volume(const View<4>& volume, std::int64_t group, const Inputs& inputs,
                     const Params& params);

}  // namespace percept::ops::lookup_correlation
