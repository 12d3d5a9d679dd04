#include "aten_ext/autograd.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/custom_function.h>

#include <map>

#include "aten_ext/torch_internals.h"

namespace percept::aten {
namespace {

using at::Tensor;
using c10::IValue;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

c10::OperatorHandle handle_of(const std::string& name) {
  return operator_named("percept::" + name);
}

// Autograd numbers tensors: one for each name, or as many as its argument's list has.
variable_list flattened(const Values& values, const Names& names, const Values& arguments) {
  variable_list tensors;
  for (const std::string& name : names) {
    const auto argument = arguments.find(name), value = values.find(name);
    if (argument == arguments.end() || !argument->second.isTensorList()) {
      tensors.push_back(tensor_in(values, name));
    } else if (value == values.end()) {
      tensors.resize(tensors.size() + argument->second.toListRef().size());
    } else {
      std::ranges::copy(value->second.toTensorVector(), std::back_inserter(tensors));
    }
  }
  return tensors;
}

Values by_names(at::TensorList tensors, const Names& names, const Values& arguments) {
  Values values;
  for (const std::string& name : names) {
    const auto argument = arguments.find(name);
    const bool is_list = argument != arguments.end() && argument->second.isTensorList();
    const std::size_t count = is_list ? argument->second.toListRef().size() : 1;
    const at::TensorList own = tensors.slice(0, count);
    if (std::ranges::any_of(own, &Tensor::defined)) {
      values[name] = is_list ? IValue(own) : IValue(own.front());
    }
    tensors = tensors.slice(count);
  }
  return values;
}

// Those whose gradients the backward operator returns for these arguments.
Names returned_for(const Derivative& derivative, const Values& arguments) {
  const auto wanted = arguments.find("wanted");
  Names names;
  for (std::size_t i = 0; i < derivative.of.size(); ++i) {
    if (wanted == arguments.end() || wanted->second.toListRef()[i].toBool()) {
      names.push_back(derivative.of[i]);
    }
  }
  return names;
}

// An operator's results or their gradients, as the backward operator's `grad` takes them.
IValue as_grad(const Derivative& derivative, const variable_list& tensors) {
  const c10::Argument& grad = handle_of(derivative.backward).schema().arguments().front();
  return grad.type()->kind() == c10::TypeKind::ListType ? IValue(tensors) : IValue(tensors.front());
}

// By the name of either operator. Written only while the library loads.
std::map<std::string, Derivative>& derivatives() {
  static std::map<std::string, Derivative> all;
  return all;
}

Names inputs_of(const Derivative& derivative, bool is_backward) {
  Names names = derivative.of;
  if (is_backward) names.emplace_back("grad");
  return names;
}

// All state goes into the context, which compiled autograd can take apart and put together again.
// Tensors go where hooks and version counters see them.
void save(AutogradContext& context, const std::string& op, const Values& arguments) {
  variable_list tensors;
  c10::List<std::string> owners;
  for (const auto& argument : handle_of(derivatives().at(op).backward).schema().arguments()) {
    const auto found = arguments.find(argument.name());
    if (found == arguments.end()) continue;
    const auto& [name, value] = *found;
    for_each_tensor(value, [&](const Tensor& tensor) {
      tensors.push_back(tensor), owners.push_back(argument.name());
    });
    context.saved_data[name] = value.isTensor() || value.isTensorList() ? IValue() : value;
  }
  context.saved_data["#operator"] = op;
  context.saved_data["#owners"] = std::move(owners);
  context.save_for_backward(std::move(tensors));
}

Values load(const AutogradContext& context, const Derivative& derivative) {
  Values arguments(context.saved_data.begin(), context.saved_data.end());
  const variable_list tensors = context.get_saved_variables();
  const auto owners = context.saved_data.at("#owners").toListRef();
  for (const c10::Argument& argument : handle_of(derivative.backward).schema().arguments()) {
    variable_list own;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      if (owners[i].toStringRef() == argument.name()) own.push_back(tensors[i]);
    }
    if (own.empty()) continue;
    const bool is_list = argument.type()->kind() == c10::TypeKind::ListType;
    arguments[argument.name()] = is_list ? IValue(own) : IValue(own.front());
  }
  return arguments;
}

void record(const std::string& op, Values arguments, c10::ArrayRef<IValue> results) {
  const Derivative& derivative = derivatives().at(op);
  const bool is_backward = op == derivative.backward;
  const Names names = inputs_of(derivative, is_backward);
  const variable_list inputs = flattened(arguments, names, arguments);
  const auto& returns = handle_of(op).schema().returns();
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!returns[i].name().empty()) arguments.try_emplace(returns[i].name(), results[i]);
  }
  if (!is_backward && derivative.for_backward != nullptr) derivative.for_backward(arguments);
  for (const auto& argument : arguments) {
    for_each_tensor(argument.second, [&](const Tensor& tensor) {
      TORCH_CHECK(!tensor.requires_grad() || has(names, argument.first), derivative.subject, ": ",
                  argument.first, " has no gradient, but requires one");
    });
  }

  const bool fills_in_zeros = !is_backward && results.front().isTensorList();
  RecordedCall::record(inputs, results, fills_in_zeros,
                       [&](AutogradContext& context) { save(context, op, arguments); });
}

torch::CppFunction autograd_kernel(const std::string& name, const std::string& subject) {
  return boxed_kernel([=](const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
    const std::span given = arguments_of(op, stack);
    bool records = false;
    for (const IValue& argument : given) {
      for_each_tensor(argument, [&](const Tensor& tensor) {
        records |= tensor.requires_grad() && at::GradMode::is_enabled();
        TORCH_CHECK_NOT_IMPLEMENTED(!has_tangent(tensor), subject,
                                    " has no forward-mode derivative (jvp, jacfwd, hessian); use "
                                    "reverse mode (vjp, jacrev)");
      });
    }
    Values arguments;
    for (std::size_t i = 0; records && i < given.size(); ++i) {
      arguments[op.schema().arguments()[i].name()] = given[i];
    }
    {
      const at::AutoDispatchBelowADInplaceOrView below_autograd;
      op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
    }
    if (records) {
      record(name, std::move(arguments), torch::jit::last(*stack, op.schema().returns().size()));
    }
  });
}

void add_to(Values& sums, const std::string& name, const IValue& term) {
  const auto [sum, is_first] = sums.try_emplace(name, term);
  if (is_first) return;
  const variable_list terms = flattened({{name, term}}, {name}, sums);
  auto next = terms.begin();
  sum->second =
      with_tensors(sum->second, [&](const Tensor& tensor) { return tensor.add(*next++); });
}

// The arguments with one group replaced by what has reached its gradients, if anything has.
std::optional<Values> substituted(const Request& request, const Names& group) {
  variable_list tensors = flattened(request.incoming, group, request.arguments);
  const variable_list models = flattened(request.arguments, group, request.arguments);
  const auto reached = std::ranges::find_if(tensors, &Tensor::defined);
  if (reached == tensors.end()) return std::nullopt;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].defined())
      tensors[i] = at::zeros_like(models[i].defined() ? models[i] : *reached);
  }
  Values arguments = by_names(tensors, group, request.arguments);
  arguments.insert(request.arguments.begin(), request.arguments.end());
  return arguments;
}

}  // namespace

std::string RecordedCall::name(const Context& context) {
  return "percept::" + context.saved_data.at("#operator").toStringRef() + " backward";
}

variable_list RecordedCall::backward(AutogradContext* context, const variable_list& incoming) {
  const std::string& op = context->saved_data.at("#operator").toStringRef();
  const Derivative& derivative = derivatives().at(op);
  const bool is_backward = op == derivative.backward;
  const Names names = inputs_of(derivative, is_backward);
  const Values arguments = load(*context, derivative);
  if (std::ranges::none_of(incoming, &Tensor::defined)) return flattened({}, names, arguments);

  Request request{derivative, arguments, {}};
  std::size_t edge = 0;
  for (const std::string& name : names) {
    bool is_wanted = false;
    for (auto end = edge + flattened({}, {name}, arguments).size(); edge < end; ++edge) {
      is_wanted |= context->needs_input_grad(edge);
    }
    if (is_wanted) request.wanted.push_back(name);
  }
  if (is_backward) {
    request.incoming = by_names(incoming, returned_for(derivative, arguments), arguments);
  } else {
    request.arguments["grad"] = as_grad(derivative, incoming);
  }
  const AutocastOff autocast_off;
  const auto formula = is_backward ? derivative.second : derivative.first;
  return flattened(formula(request), names, arguments);
}

variable_list call_by_names(const std::string& name, const Values& arguments) {
  const c10::OperatorHandle op = handle_of(name);
  Stack stack;
  for (const c10::Argument& argument : op.schema().arguments()) {
    const bool takes_default = argument.default_value() && !arguments.contains(argument.name());
    stack.push_back(takes_default ? *argument.default_value() : arguments.at(argument.name()));
  }
  op.callBoxed(stack);
  variable_list results;
  for (const IValue& result : stack) {
    for_each_tensor(result, [&](const Tensor& tensor) { results.push_back(tensor); });
  }
  return results;
}

Tensor tensor_in(const Values& values, const std::string& name) {
  const auto found = values.find(name);
  return found != values.end() && found->second.isTensor() ? found->second.toTensor() : Tensor();
}

Values call_backward_operator(const Request& request) {
  if (request.wanted.empty()) return {};
  const Derivative& derivative = request.derivative;
  Values arguments = request.arguments;
  if (handle_of(derivative.backward).schema().argumentIndexWithName("wanted")) {
    c10::List<bool> flags;
    for (const std::string& name : derivative.of) flags.push_back(has(request.wanted, name));
    arguments["wanted"] = std::move(flags);
  }
  return by_names(call_by_names(derivative.backward, arguments),
                  returned_for(derivative, arguments), arguments);
}

// With u in the place of a group a, <u, the gradient of a> is <grad, forward(u, the others)>. Its
// gradients are that result for `grad`, and the usual ones for the others.
Values differentiate_multilinear(const Request& request) {
  const Derivative& derivative = request.derivative;
  for (const auto& reached : request.incoming) {
    const auto holds_it = [&](const Names& group) { return has(group, reached.first); };
    TORCH_CHECK_NOT_IMPLEMENTED(std::ranges::any_of(derivative.linear_in, holds_it),
                                derivative.subject, ": the gradient of the ", reached.first,
                                " has no derivative of its own. Second derivatives exist for the "
                                "features; detach the ",
                                reached.first);
  }
  Values sums;
  for (const Names& group : derivative.linear_in) {
    std::optional<Values> arguments = substituted(request, group);
    if (!arguments) continue;
    if (has(request.wanted, "grad")) {
      if (derivative.for_forward != nullptr) derivative.for_forward(*arguments);
      add_to(sums, "grad", as_grad(derivative, call_by_names(derivative.forward, *arguments)));
    }
    Names others = request.wanted;
    std::erase_if(others, [&](const auto& name) { return name == "grad" || has(group, name); });
    for (const auto& [name, term] :
         call_backward_operator({derivative, std::move(*arguments), std::move(others)})) {
      add_to(sums, name, term);
    }
  }
  return sums;
}

void register_derivative(torch::Library& library, const Derivative& derivative) {
  for (const std::string& name : {derivative.forward, derivative.backward}) {
    derivatives().emplace(name, derivative);
    library.impl(name.c_str(), c10::DispatchKey::Autograd,
                 autograd_kernel(name, derivative.subject));
  }
}

}  // namespace percept::aten
