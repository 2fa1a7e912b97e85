#include "server/formats/label_likeness.h"

#include <cmath>

#include "server/common/errors.h"
#include "server/formats/readers.h"

namespace starfeed {

namespace {

// In an image one change of value soon follows another, and in a mask the value then stays.
bool has_steady_values(const RawArray& array) {
  const size_t step = array.axes.back().size <= kMostColours ? array.axes.back().size : 1;
  if (array.is_lossy) return false;
  return std::visit(
      [&](const auto& values) {
        int64_t changes = 0;
        int64_t repeated = 0;
        for (size_t i = 2 * step; i < values.size(); ++i) {
          if (values[i] == values[i - step]) continue;
          if (const auto value = static_cast<double>(values[i]); value != std::floor(value))
            return false;
          ++changes;
          repeated += values[i - step] != values[i - 2 * step] ? 1 : 0;
        }
        return 3 * repeated <= changes;
      },
      array.values);
}

}  // namespace

std::optional<bool> looks_like_labels(const std::filesystem::path& file) {
  try {
    return has_steady_values(read_array(
        file, {.role = ReadRequest::Role::kMask, .most_bytes = 1 << 28, .first_planes = 16}));
  } catch (const DataError&) {
    return std::nullopt;
  }
}

}  // namespace starfeed
