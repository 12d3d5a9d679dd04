// lookup_correlation.
#include "ops/cost_volume/lookup_correlation.h"

#include <ATen/Context.h>
#include <percept/cost_volume.h>

#include "aten_ext/bridge.h"
#include "aten_ext/cost_volume/empty_volume.h"
#include "aten_ext/cost_volume/lookup_tensors.h"
#include "aten_ext/registration.h"

namespace percept {
namespace aten {
namespace {

namespace general = ops::lookup_correlation;
using at::Tensor;
using OptionalIndex = const std::optional<Tensor>&;
using OptionalStrides = std::optional<at::ArrayRef<double>>;

general::Params general_params(at::IntArrayRef radius, OptionalStrides strides, std::int64_t groups,
                               std::string_view padding, std::string_view order, double scale) {
  Checks(general::kName).that(!strides || !strides->empty(), "strides must not be empty");
  return {pair_of(general::kName, "radius", radius),
          strides ? std::span(strides->data(), strides->size()) : std::span<const double>(),
          groups,
          ops::padding_named(general::kName, padding),
          ops::order_named(general::kName, order),
          scale};
}

ops::View<5> centres_of(const Tensor& coords) {
  return coords.defined() && coords.dim() == 4 ? ops::unsqueezed(view_of<4>(coords), 1)
                                               : view_of<5>(coords);
}

struct GeneralInputs {
  const Tensor& query;
  at::TensorList maps;
  Tensor coords, query_index, map_index;

  auto checked_shape(const general::Params& params) const {
    return general::checked_shape<Tensors>(query, maps, coords, query_index, map_index, params);
  }

  // Calls body(context, views), unless the tensors are meta.
  void compute(c10::function_ref<void(Context&, const general::Inputs&)> body) const {
    compute_on(query, [&](Context& context) {
      body(context, {view_of<4>(query), views_of<4>(maps), centres_of(coords),
                     view_of<1>(query_index), view_of<1>(map_index)});
    });
  }
};

Tensor general_forward(const Tensor& query, at::TensorList maps, const Tensor& coords,
                       at::IntArrayRef radius, OptionalIndex query_index, OptionalIndex map_index,
                       OptionalStrides strides, std::int64_t groups, std::string_view padding,
                       std::string_view order, double scale, OptionalFormat format) {
  const auto params = general_params(radius, strides, groups, padding, order, scale);
  const GeneralInputs in{query, maps, in_a_known_type(coords), query_index.value_or(Tensor()),
                         map_index.value_or(Tensor())};
  const auto shape = in.checked_shape(params);
  Tensor out = empty_volume(general::kName, shape, query, format);
  in.compute([&](Context& context, const general::Inputs& views) {
    general::run(context, views, view_of<4>(out), params);
  });
  return out;
}

// Returns the gradients that are wanted, of the query, each map and coords, in that order.
std::vector<Tensor> general_backward(const Tensor& grad, const Tensor& query, at::TensorList maps,
                                     const Tensor& coords, at::IntArrayRef radius,
                                     OptionalIndex query_index, OptionalIndex map_index,
                                     OptionalStrides strides, std::int64_t groups,
                                     std::string_view padding, std::string_view order, double scale,
                                     std::array<bool, 3> wanted) {
  const auto params = general_params(radius, strides, groups, padding, order, scale);
  const GeneralInputs in{query, maps, in_a_known_type(coords), query_index.value_or(Tensor()),
                         map_index.value_or(Tensor())};
  Checks(general::kName).gradient(grad, in.checked_shape(params), {"query", query});
  LookupGradients grads(query, maps, in.coords, wanted);
  in.compute([&](Context& context, const general::Inputs& views) {
    general::backward(context, view_of<4>(grad), views,
                      {view_of<4>(grads.f1), views_of<4>(grads.levels), centres_of(grads.position),
                       at::globalContext().deterministicAlgorithms()},
                      params);
  });
  return std::move(grads).listed(coords);
}

const auto& general_operator() {
  static const auto op = find_operator<decltype(general_forward)>("percept::lookup_correlation");
  return op;
}

// Autocast is off by now.
void general_unnarrowed(const c10::OperatorHandle&, Stack* stack) {
  general_operator().callBoxed(stack);
}

TORCH_LIBRARY_FRAGMENT(percept, m) {
  const std::string arguments =
      "(Tensor query, Tensor[] maps, Tensor coords, int[2] radius=0, *, Tensor? query_index=None, "
      "Tensor? map_index=None, float[]? strides=None, int groups=1, str padding=\"zeros\", "
      "str order=\"yx\", float scale=1.0, MemoryFormat? memory_format=None) -> Tensor";
  const Names indices{"query_index", "map_index"};

  Operator(m, "lookup_correlation" + arguments)
      .kernel<general_forward>()
      .gradient({.subject = "lookup_correlation",
                 .backward = "_lookup_correlation_backward",
                 .of = {"query", "maps", "coords"},
                 .linear_in = {{"query"}, {"maps"}}})
      .autocast(Cast::kNarrow, {"query", "maps"})
      .batch_first_without(indices);

  // For the drop-ins whose originals ignore autocast.
  Operator(m, "_unnarrowed_lookup_correlation" + arguments)
      .boxed_on<general_unnarrowed>(c10::DispatchKey::CompositeImplicitAutograd)
      .autocast(Cast::kWidest, {"query", "maps"})
      .batch_first_without(indices);

  Operator(m,
           "_lookup_correlation_backward(Tensor grad, Tensor query, Tensor[] maps, Tensor coords, "
           "int[2] radius, Tensor? query_index, Tensor? map_index, float[]? strides, int groups, "
           "str padding, str order, float scale, bool[3] wanted) -> Tensor[]")
      .kernel<general_backward>()
      .batch_first_without(indices);
}

}  // namespace
}  // namespace aten

at::Tensor lookup_correlation(const at::Tensor& query, at::TensorList maps,
                              const at::Tensor& coords, Pair radius, const LookupOptions& options) {
  const auto given = [](const at::Tensor& index) {
    return index.defined() ? std::optional(index) : std::nullopt;
  };
  return aten::general_operator().call(
      query, maps, coords, radius, given(options.query_index), given(options.map_index),
      options.strides.empty() ? aten::OptionalStrides() : options.strides, options.groups,
      options.padding, options.order, options.scale, options.memory_format);
}

}  // namespace percept
