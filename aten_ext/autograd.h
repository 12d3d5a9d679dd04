// For the operators' torch::autograd::Function classes.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/csrc/autograd/custom_function.h>

#include <string>
#include <tuple>

namespace percept::aten {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Keeps the arguments that are not tensors for the backward pass.
template <class... Values>
void save_settings(AutogradContext* context, const std::tuple<Values...>& settings) {
  int index = 0;
  const auto save = [&](const auto& value) {
    context->saved_data[std::to_string(index++)] = value;
  };
  std::apply([&](const auto&... values) { (save(values), ...); }, settings);
}

template <class Settings>
Settings saved_settings(AutogradContext* context) {
  Settings settings;
  int index = 0;
  const auto load = [&]<class Value>(Value& value) {
    value = context->saved_data.at(std::to_string(index++)).to<Value>();
  };
  std::apply([&](auto&... values) { (load(values), ...); }, settings);
  return settings;
}

}  // namespace percept::aten
