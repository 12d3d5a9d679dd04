// The lookup. lookup_correlation is its general form, and sample_cost_volume and the pyramids'
// lookup are cases of it.
#pragma once

#include "kernels_common/cost_volume/lookup.h"
#include "ops/cost_volume/feature_maps.h"
#include "ops/description.h"
#include "ops/taps.h"

namespace percept::ops::lookup {

using pyramid::Levels;

// Which case a call is. Those of pyramids also divide by sqrt(C).
enum class Form : std::uint8_t {
  kGeneral,
  kOffset,  // sample_cost_volume: coords are relative to their pixel
  kFlow,    // a pyramid
  kStereo,  // one whose windows stay on their pixel's row
};
inline constexpr const char* kForms[] = {"general", "offset", "flow", "stereo"};

// What errors call the operator and its arguments.
struct Names {
  const char *op, *query, *each_map, *a_map, *map_count, *coords;
};
inline constexpr Names kGeneralNames{"lookup_correlation", "query", "each map", "a map",
                                     "the number of maps", "coords"};
inline constexpr Names kSampleNames{"sample_cost_volume", "f1",    "f2", "f2",
                                    "the number of maps", "offset"};
inline constexpr Names kPyramidNames{"pyramid_lookup",       "f1",    "each level", "a level",
                                     "the number of levels", "coords"};

struct Params : lookup_correlation::Params {
  Form form = Form::kGeneral;
  std::int64_t dilation = 1;  // these two are for Form::kOffset
  bool bilinear = true;

  static Params of(const sample_cost_volume::Params& p) {
    return {{.radius = p.radius, .scale = p.scale}, Form::kOffset, p.dilation, p.bilinear};
  }
  static Params of(const pyramid::Params& p) {
    if (p.stereo) return {{.radius = {0, p.radius}}, Form::kStereo};
    return {{.radius = p.radius, .order = Order::kXY}, Form::kFlow};
  }

  bool is_general() const { return form == Form::kGeneral; }
  const Names& names() const {
    return is_general() ? kGeneralNames : form == Form::kOffset ? kSampleNames : kPyramidNames;
  }
};

template <class F>
void check_map(const Checks<F>& check, Named<F> query, Named<F> map, Form form) {
  check_feature_map(check, map);
  check.same_dtype(map, query);
  check.same_device(map, query);
  if (form != Form::kGeneral) check.same_size(map, query, 0, "batch size");
  check.same_size(map, query, 1, "channel count");
  if (form == Form::kStereo) check.same_size(map, query, 2, "height");
}

template <class F>
void check_coords(const Checks<F>& check, Named<F> query, Named<F> coords, Form form) {
  const bool is_general = form == Form::kGeneral;
  const char* layout = is_general ? "[E, T, 2, H, W] or [E, 2, H, W]" : "[B, 2, H, W]";
  check.exists(coords, layout);
  const std::size_t rank = coords.sizes().size();
  check.that((rank == 4 || (rank == 5 && is_general)) &&
                 ((form == Form::kStereo && coords.size(1) == 1) || F::equal(coords.size(-3), 2)),
             coords.name, " must be ", layout, ", got shape ", coords.sizes());
  check.that(F::dtype(coords.tensor).has_value(), coords.name, " must be floating or integer, got ",
             F::type_name(coords.tensor));
  check.same_device(coords, query);
  if (!is_general) check.same_size(coords, query, 0, "batch size");
  check.same_size(coords, query, -2, "height");
  check.same_size(coords, query, -1, "width");
  if (rank == 5) check.size_at_most(coords, 1, dispatch::kMaxCentres, "number of centres");
}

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

template <class F>
ShapeOf<F, 4> checked_shape(TensorOf<F> features, const auto& maps, TensorOf<F> places,
                            TensorOf<F> query_index, TensorOf<F> map_index, const Params& params) {
  const Names& names = params.names();
  const Checks<F> check(names.op);
  const Named<F> query{names.query, features}, coords{names.coords, places};
  check.in_range("radius", params.radius, 0, dispatch::kMaxRadius);
  check.in_range("dilation", params.dilation, 1, dispatch::kMaxDilation);
  check.in_range(names.map_count, std::ssize(maps), 1, dispatch::kMaxLevels);
  check.in_range("groups", params.groups, 1, dispatch::kMaxChannels);
  check_strides(names.op, params.strides, std::size(maps));
  check.that(params.form == Form::kOffset || (params.dilation == 1 && params.bilinear),
             "dilation and nearest pixels are for the form 'offset'");
  check.that(params.form != Form::kOffset || std::size(maps) == 1, "there must be one f2");
  check.that(params.is_general() ||
                 (!F::is_given(query_index) && !F::is_given(map_index) && params.strides.empty() &&
                  params.groups == 1 && params.padding == Padding::kZeros),
             "indices, strides, groups and padding are for the form 'general'");
  check.that(params.form != Form::kStereo || params.radius.y == 0, "a stereo window has one row");

  check_feature_map(check, query);
  check.that(params.groups == 1 || F::equal(query.size(1) % params.groups, 0),
             "groups must divide the ", query.size(1), " channels, got ", params.groups);
  for (const auto& map : maps) check_map(check, query, {names.each_map, map}, params.form);
  check_coords(check, query, coords, params.form);
  if (params.is_general()) {
    for (const auto& map : maps)
      check.same_size({names.each_map, map}, {"the first", maps[0]}, 0, "number of images");
    check_index(check, {"query_index", query_index}, query, coords);
    check_index(check, {"map_index", map_index}, {names.each_map, maps[0]}, coords);
  }

  const std::int64_t per_centre =
      std::ssize(maps) * params.groups * (2 * params.radius.y + 1) * (2 * params.radius.x + 1);
  check.that(per_centre <= dispatch::kMaxTapsPerCentre,
             "maps, groups and radius must give at most ", dispatch::kMaxTapsPerCentre,
             " results for each centre, got ", per_centre);
  return {coords.size(0), (coords.sizes().size() == 5 ? coords.size(1) : 1) * per_centre,
          query.size(2), query.size(3)};
}

// Of Inputs, or of a description.
template <class F>
ShapeOf<F, 4> checked_shape(const auto& in, const Params& params) {
  return checked_shape<F>(in.query, in.maps, in.coords, in.query_index, in.map_index, params);
}

template <class F>
void check_backward(TensorOf<F> grad, const auto& in, const Params& params, bool wants_coords) {
  const Checks<F> check(params.names().op);
  check.gradient(grad, checked_shape<F>(in, params), {params.names().query, in.query});
  check.that(params.bilinear || !wants_coords,
             "offset has no gradient in mode 'nearest'; pass offset.detach()");
}

// As lookup_correlation's own, but coords may also be [E, 2, H, W].
struct Inputs {
  View<4> query;
  Levels maps;
  AnyView coords;
  View<1> query_index = {}, map_index = {};
};
struct Gradients {
  View<4> query;
  Levels maps;
  AnyView coords;
  bool deterministic;
};

// What the kernels take, from checked arguments.
View<5> with_centres(const AnyView& coords);
dispatch::LookupInputs kernel_inputs(Context& context, const Inputs& inputs, const Params& params);

// Whether the CPU's windows take the call, with all its groups at once.
bool is_better_planar(const Context& context, const dispatch::LookupInputs& in,
                      const Params& params);

// One kernel call's share of the inputs, and of the result or its gradient.
dispatch::LookupInputs group_inputs(dispatch::LookupInputs all, std::int64_t group,
                                    std::int64_t calls);
View<7> group_volume(const View<4>& volume, std::int64_t group, std::int64_t calls,
                     const dispatch::LookupInputs& in, const Params& params);

// A lookup is a window for each group, or at radius 0, a sweep. The caller
// names which, so that a program that only calls the pyramids links no sweep.
using Forward = void(Context&, const dispatch::LookupInputs&, const View<4>& out, const Params&);
using Backward = void(Context&, dispatch::LookupBackwardArgs&, const View<4>& grad,
                      const View<5>& slopes, const Params&);
Forward windows, windows_or_sweep;
Backward windows_backward, windows_or_sweep_backward;

inline bool is_sweep(const Params& params) {
  const bool is_pyramid = params.form == Form::kFlow || params.form == Form::kStereo;
  return !is_pyramid && params.bilinear && params.radius.y == 0 && params.radius.x == 0;
}
View<7> sweep_volume(const View<4>& volume, const dispatch::LookupInputs& in, const Params& params);

// An empty level's gradient has no memory, so its shape tells whether it is wanted.
inline bool wants_features(const dispatch::LookupBackwardArgs& args) {
  return args.f1.size[1] > 0 && (args.grad_f1 || args.grad_levels[0].size[1] > 0);
}

void run(Context& context, const Inputs& inputs, const View<4>& out, const Params& params,
         Forward* kernels);
void backward(Context& context, const View<4>& grad, const Inputs& inputs, const Gradients& grads,
              const Params& params, Backward* kernels);

}  // namespace percept::ops::lookup

namespace percept::ops::lookup_correlation {

template <class F>
struct Description {
  static constexpr const char* kName = lookup::kGeneralNames.op;
  static constexpr std::array kResults{"out"};
  Tensor<F> query;
  std::vector<Tensor<F>> maps;
  Tensor<F> coords, query_index, map_index;
  lookup::Params params{};

  Arguments<F> arguments() {
    return {{"query", &query},
            {"maps", &maps},
            {"coords", &coords},
            {"radius", &params.radius},
            {"*"},
            {"query_index", &query_index, kOptional},
            {"map_index", &map_index, kOptional},
            {"strides", &params.strides, kOptional},
            {"groups", &params.groups},
            {"padding", Choice(&params.padding, kPaddings)},
            {"order", Choice(&params.order, kOrders)},
            {"scale", &params.scale}};
  }
  void call(Binding<F>& binding) const {
    const Tensor<F> out = binding.result(lookup::checked_shape<F>(*this, params), query);
    binding.run([&](Context& context) {
      lookup::run(context, {query, views_of<4>(maps), coords, query_index, map_index}, out, params,
                  lookup::windows_or_sweep);
    });
  }
};

}  // namespace percept::ops::lookup_correlation

namespace percept::ops::sample_cost_volume {

template <class F>
ShapeOf<F, 5> checked_shape(TensorOf<F> f1, TensorOf<F> f2, TensorOf<F> offset,
                            const Params& params) {
  const auto all =
      lookup::checked_shape<F>(f1, std::span(&f2, 1), offset, {}, {}, lookup::Params::of(params));
  return {all[0], 2 * params.radius.y + 1, 2 * params.radius.x + 1, all[2], all[3]};
}

// [B, taps y, taps x, H, W] as [B, taps, H, W], which its strides must allow.
inline View<4> with_taps_joined(const View<5>& v) {
  return {v.data,
          v.dtype,
          {v.size[0], v.size[1] * v.size[2], v.size[3], v.size[4]},
          {v.stride[0], v.stride[2], v.stride[3], v.stride[4]}};
}

template <class F>
struct Description {
  static constexpr const char* kName = lookup::kSampleNames.op;
  static constexpr std::array kResults{"out"};
  Tensor<F> f1, f2, offset;
  Params params{};

  Arguments<F> arguments() {
    return {{"f1", &f1},
            {"f2", &f2},
            {"offset", &offset},
            {"radius", &params.radius},
            {"*"},
            {"dilation", &params.dilation},
            {"mode", Choice(&params.bilinear, kModes)},
            {"scale", &params.scale}};
  }
  void call(Binding<F>& binding) const {
    const Tensor<F> out = binding.result(checked_shape<F>(f1, f2, offset, params), f1);
    binding.run([&](Context& context) { run(context, f1, f2, offset, out, params); });
  }
};

}  // namespace percept::ops::sample_cost_volume

namespace percept::ops::pyramid_lookup {

template <class F>
struct Description {
  static constexpr const char* kName = lookup::kPyramidNames.op;
  static constexpr std::array kResults{"out"};
  Tensor<F> f1;
  std::vector<Tensor<F>> levels;
  Tensor<F> coords;
  pyramid::Params params{};

  Arguments<F> arguments() {
    return {{"f1", &f1},
            {"levels", &levels},
            {"coords", &coords},
            {"radius", &params.radius},
            {"stereo", &params.stereo}};
  }
  void call(Binding<F>& binding) const {
    const auto shape =
        lookup::checked_shape<F>(f1, levels, coords, {}, {}, lookup::Params::of(params));
    const Tensor<F> out = binding.result(shape, f1);
    binding.run([&](Context& context) {
      pyramid::run(context, f1, views_of<4>(levels), coords, out, params);
    });
  }
};

}  // namespace percept::ops::pyramid_lookup
