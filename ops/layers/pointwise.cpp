#include "ops/layers/pointwise.h"

#include <utility>
#include <vector>

#include "ops/dimensions.h"
#include "ops/overlap.h"

namespace percept::ops::pointwise {
namespace {

using namespace dispatch::pointwise;

View<kRank> broadcast(const Checks<>& check, const AnyView& input, const AnyView& out) {
  View<kRank> view{input.data, input.dtype};
  std::copy_n(out.size, kRank, view.size);
  const int added = out.rank - input.rank;
  for (int dim = 0; dim < input.rank; ++dim) {
    const bool repeats = input.size[dim] == 1;
    check.that(added >= 0 && (repeats || input.size[dim] == out.size[added + dim]),
               "an input of shape ", Views::sizes(input),
               " does not broadcast to its out, of shape ", Views::sizes(out));
    view.stride[added + dim] = repeats ? 0 : input.stride[dim];
  }
  return view;
}

// Takes the chains off `steps`, one at a time.
struct Reader {
  const Checks<>& check;
  Span<const AnyView> inputs;
  Span<const double> constants;
  const std::int64_t *next, *end;

  void read(const AnyView& out, Chain& chain) {
    std::int64_t places[kMostInputs];  // of the chain's inputs among the call's
    unsigned saved = 0;
    chain.views[0] = out;
    for (;;) {
      check.that(end - next >= 2, "steps must hold a chain that ends with store for each of outs");
      const std::int64_t number = *next++, given = *next++;
      const auto code = static_cast<Code>(
          check.in_range("a step's code", number, 0, static_cast<int>(Code::kCount) - 1));
      constexpr int kSources = static_cast<int>(Source::kCount);
      const auto source =
          static_cast<Source>(check.in_range("a step's operand", given, 0, INT32_MAX) % kSources);
      std::int64_t index = given / kSources;

      const bool takes_operand = code != Code::kStore && code < Code::kNegate;
      check.that(takes_operand == (source != Source::kNone), "step ", chain.step_count,
                 takes_operand ? " of a chain needs an operand" : " of a chain takes no operand");
      check.that(chain.step_count > 0 || code == Code::kLoad, "a chain must begin with load");
      if (code == Code::kStore) return;
      check.that(chain.step_count < kMostSteps, "a chain may have at most ", kMostSteps, " steps");
      check.that(code != Code::kSave || source == Source::kSaved, "save needs a slot");

      float constant = 0;
      if (source == Source::kConstant) {
        check.in_range("a constant's index", index, 0, std::ssize(constants) - 1);
        constant = static_cast<float>(constants[std::exchange(index, 0)]);
      } else if (source == Source::kSaved) {
        check.in_range("a slot", index, 0, kMostSaved - 1);
        if (code == Code::kSave) saved |= 1U << index;
        check.that((saved >> index & 1) != 0, "slot ", index, " is read before it is saved");
      } else if (source == Source::kInput) {
        index = input_of(chain, places, out, index);
      }
      chain.steps[chain.step_count++] = {code, source, static_cast<std::uint8_t>(index), constant};
    }
  }

  // The chain's own number for one of the call's inputs.
  std::int64_t input_of(Chain& chain, std::int64_t* places, const AnyView& out,
                        std::int64_t place) const {
    check.in_range("an input's index", place, 0, std::ssize(inputs) - 1);
    const std::int64_t index = std::find(places, places + chain.input_count, place) - places;
    if (index == chain.input_count) {
      check.that(index < kMostInputs, "a chain may have at most ", kMostInputs, " inputs");
      places[index] = place;
      chain.views[++chain.input_count] = broadcast(check, inputs[place], out);
    }
    return index;
  }
};

// Chains run in no order, so only its own chain may read an out.
void check_independent(const Checks<>& check, std::span<const Chain> chains) {
  for (const Chain& chain : chains) {
    for (const Chain& other : chains) {
      const Span<const View<kRank>> inputs(other.views + 1, other.input_count);
      const bool is_own = &other == &chain;
      check_apart(check, {{"an out", chain.out()}},
                  {{is_own ? "an input" : "an input of another chain", inputs,
                    is_own ? InPlace::kAllowed : InPlace::kRefused},
                   {"another out", Span<const View<kRank>>(other.views, &other < &chain ? 1 : 0)}});
    }
  }
}

}  // namespace

void run(Context& context, Span<const AnyView> outs, Span<const AnyView> inputs,
         Span<const std::int64_t> steps, Span<const double> constants) {
  const Checks check(kName);
  check.in_range("the number of outs", std::ssize(outs), 1, kMostChains);
  for (const AnyView& input : inputs) check_tensor(check, {"inputs", input});

  Reader reader{check, inputs, constants, steps.begin(), steps.end()};
  std::vector<Chain> chains;
  chains.reserve(outs.size());
  for (const AnyView& out : outs) {
    check_tensor(check, {"outs", out});
    layers::check_writable(check, {"outs", out});
    reader.read(out, chains.emplace_back());
    if (out.numel() == 0) chains.pop_back();
  }
  check.that(reader.next == reader.end, "steps go on after the chain of the last of outs");
  check_independent(check, chains);

  const Call call(context);
  for (Chain& chain : chains) merge_dimensions({chain.views, chain.views + 1 + chain.input_count});
  if (!chains.empty()) dispatch::pointwise_stub(context, {chains});
}

}  // namespace percept::ops::pointwise
