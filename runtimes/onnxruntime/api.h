// ONNX Runtime's C API. The library links nothing of it: the runtime hands it over when it loads.
#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <stdexcept>
#include <vector>

#include "runtimes/table/tensor.h"

namespace percept::runtimes::ort {

// Whatever headers it is built with, the library loads in ONNX Runtime 1.20 and later.
inline constexpr std::uint32_t kApiVersion = 20;

inline const OrtApi* api = nullptr;

inline bool succeeds(OrtStatus* status) {
  api->ReleaseStatus(status);
  return status == nullptr;
}

inline void check(OrtStatus* status) {
  if (status == nullptr) return;
  const std::string message = api->GetErrorMessage(status);
  api->ReleaseStatus(status);
  throw std::runtime_error(message);
}

// Of a function whose last parameter takes its result.
template <class T>
T get(auto function, auto... arguments) {
  T result{};
  check(function(arguments..., &result));
  return result;
}

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// No exception may reach the runtime.
OrtStatus* status_of(const auto& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::invalid_argument& error) {
    return api->CreateStatus(ORT_INVALID_ARGUMENT, error.what());
  } catch (const std::exception& error) {
    return api->CreateStatus(ORT_RUNTIME_EXCEPTION, error.what());
  }
}

// By ONNXTensorElementDataType.
inline constexpr std::string_view kTypeNames[] = {
    "undefined", "float32", "uint8",     "int8",       "uint16",  "int16",
    "int32",     "int64",   "string",    kBool,        "float16", "float64",
    "uint32",    "uint64",  "complex64", "complex128", "bfloat16"};

inline ONNXTensorElementDataType type_named(std::string_view name) {
  return static_cast<ONNXTensorElementDataType>(std::ranges::find(kTypeNames, name) - kTypeNames);
}

// Without its memory. The names of its unknown sizes live as long as `info`.
inline Tensor described_by(const OrtTensorTypeAndShapeInfo* info) {
  const std::size_t type = get<ONNXTensorElementDataType>(api->GetTensorElementType, info);
  std::vector<std::int64_t> sizes(get<std::size_t>(api->GetDimensionsCount, info));
  std::vector<const char*> names(sizes.size(), "");
  check(api->GetDimensions(info, sizes.data(), sizes.size()));
  check(api->GetSymbolicDimensions(info, names.data(), names.size()));
  Tensor tensor{std::string(type < std::size(kTypeNames) ? kTypeNames[type] : "a narrow type"), {}};
  for (std::size_t dim = 0; dim < sizes.size(); ++dim)
    tensor.sizes.push_back(sizes[dim] < 0 ? Size::unknown(names[dim]) : sizes[dim]);
  return tensor;
}

}  // namespace percept::runtimes::ort
