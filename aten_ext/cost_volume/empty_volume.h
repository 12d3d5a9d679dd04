// A cost volume's result, in the layout that its caller asks for.
#pragma once

#include <numeric>
#include <optional>

#include "aten_ext/bridge.h"

namespace percept::aten {

using OptionalFormat = std::optional<at::MemoryFormat>;

// Of shape [B, channels..., H, W]. Channels-last, it is so once its channels have been flattened.
inline at::Tensor empty_volume(const char* name, c10::SymIntArrayRef shape, const at::Tensor& like,
                               OptionalFormat format) {
  if (format.value_or(at::MemoryFormat::Contiguous) == at::MemoryFormat::Contiguous)
    return empty_result(shape, like.options());
  Checks(name).that(format == at::MemoryFormat::ChannelsLast,
                    "memory_format must be torch.contiguous_format or torch.channels_last, got ",
                    c10::str(*format));
  at::DimVector order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.end() - 2, order.end());
  return empty_result(shape, order, like.options());
}

// Of shape [B, C, D, H, W], for 3-D convolutions.
inline at::Tensor empty_stereo_volume(const char* name, c10::SymIntArrayRef shape,
                                      const at::Tensor& like, OptionalFormat format) {
  if (format.value_or(at::MemoryFormat::Contiguous) == at::MemoryFormat::Contiguous)
    return empty_result(shape, like.options());
  Checks(name).that(format == at::MemoryFormat::ChannelsLast3d,
                    "memory_format must be torch.contiguous_format or torch.channels_last_3d, got ",
                    c10::str(*format));
  return empty_result(shape, {0, 2, 3, 4, 1}, like.options());
}

}  // namespace percept::aten
