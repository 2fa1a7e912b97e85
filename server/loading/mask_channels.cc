#include "server/loading/mask_channels.h"

#include <algorithm>
#include <cmath>

#include "server/common/errors.h"
#include "server/config/data_config.h"

namespace starfeed {
namespace {

// One that is named as channels, or else the last.
size_t channel_axis_of(const std::string& file, const std::vector<Axis>& axes, int count) {
  for (const char name : {'C', Axis::kSamples, Axis::kUnnamed}) {
    const auto found = std::find(axes.rbegin(), axes.rend(), Axis{name, count});
    if (found != axes.rend()) return axes.rend() - found - 1;
  }
  throw DataError(
      "{} does not have the {} channels that data.mask_channels lists: correct that key.", file,
      count);
}

template <class T>
int32_t whole_id(const std::string& file, T stored, int32_t highest) {
  const auto value = static_cast<double>(stored);
  if (value < 0) return -1;
  if (value <= highest && value == std::floor(value)) return static_cast<int32_t>(value);
  throw DataError(
      "{} has the value {}, but its channels hold whole ids up to {}: export it as a label image.",
      file, value, highest);
}

}  // namespace

RawArray merge_mask_channels(const std::string& file, const RawArray& mask,
                             std::span<const int> channels, ReadRequest::Role role) {
  const auto count = static_cast<int32_t>(channels.size());
  const size_t axis = channel_axis_of(file, mask.axes, count);
  const auto stride = static_cast<size_t>(count_values(std::span(mask.axes).subspan(axis + 1)));
  const bool wants_ids = role == ReadRequest::Role::kMask;
  Buffer<int32_t> merged;
  std::visit(
      [&](const auto& values) {
        merged.assign(values.size() / count, 0);
        for (size_t i = 0; i < merged.size(); ++i) {
          const auto* pixel = &values[i / stride * stride * count + i % stride];
          for (int32_t c = 0; c < count; ++c) {
            const int held = channels[c];
            if (pixel[c * stride] == 0 ||
                (held <= 0 && held != (wants_ids ? kObjectChannel : kClassChannel)))
              continue;
            merged[i] = whole_id(file, pixel[c * stride], INT32_MAX / count - 1);
            // Each class may count its objects from 1.
            if (held > 0 && merged[i] > 0) merged[i] = wants_ids ? merged[i] * count + c : held;
          }
        }
      },
      mask.values);
  RawArray result{mask.axes, std::move(merged), false, mask.is_lossy, mask.voxel_size,
                  1,         mask.affine};
  result.axes.erase(result.axes.begin() + static_cast<ptrdiff_t>(axis));
  return result;
}

}  // namespace starfeed
