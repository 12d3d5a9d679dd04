// PyTorch's vmap headers include this library, which PyTorch does not ship, for two inline
// functions that we never call. Declarations are enough for them.
#pragma once

#include <string>

namespace nlohmann {

struct json {
  template <class... Values>
  explicit json(const Values&...);
  static json parse(const std::string& text);
  std::string dump() const;
  template <class Value>
  Value get() const;
};

}  // namespace nlohmann
