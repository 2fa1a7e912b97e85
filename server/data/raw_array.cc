#include "server/data/raw_array.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <limits>

#include "server/common/errors.h"
#include "server/common/machine.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

template <class T>
void drop_alpha_if_opaque(std::vector<Axis>& axes, Buffer<T>& values) {
  const auto samples = std::find_if(axes.begin(), axes.end(),
                                    [](const Axis& axis) { return axis.name == Axis::kSamples; });
  if (samples == axes.end() || samples->size < 2) return;
  size_t alpha = 1;  // The length of a stretch of alpha values, which comes once in each period.
  for (auto axis = samples + 1; axis != axes.end(); ++axis) alpha *= axis->size;
  const size_t period = alpha * samples->size;
  const T opaque = std::is_integral_v<T> ? std::numeric_limits<T>::max() : T{1};
  for (size_t end = period; end <= values.size(); end += period) {
    const T* last = values.data() + end;
    if (!std::all_of(last - alpha, last, [&](T value) { return value == opaque; })) return;
  }
  size_t kept = 0;
  for (size_t start = 0; start < values.size(); start += period) {
    for (size_t i = 0; i < period - alpha; ++i) values[kept++] = values[start + i];
  }
  values.resize(kept);
  values.shrink_to_fit();
  --samples->size;
}

RawArray read_by_content(const fs::path& file, FileRole role) {
  std::error_code error;
  if (!fs::is_regular_file(file, error)) {
    throw DataError("{} cannot be read ({}): restore the file, or remove the link to it.",
                    file.string(), error ? error.message() : "not a regular file");
  }
  std::ifstream in(file, std::ios::binary);
  if (!in) {
    throw DataError("{} cannot be read ({}): check its permissions.", file.string(),
                    system_message(errno));
  }
  std::string magic(4, '\0');
  in.read(magic.data(), std::ssize(magic));
  if (magic == "\x89PNG") return read_png(file, role);
  if (magic.starts_with("II") || magic.starts_with("MM")) return read_tiff(file);
  throw DataError("{} is {}: save it again as TIFF or PNG, or remove it.", file.string(),
                  in.gcount() == 0 ? "empty" : "neither a TIFF nor a PNG file");
}

}  // namespace

bool is_image_file(const fs::path& file) {
  const std::string extension = lower_case(file.extension().string());
  return extension == ".tif" || extension == ".tiff" || extension == ".png";
}

RawArray read_array(const fs::path& file, FileRole role) {
  RawArray array = read_by_content(file, role);
  if (array.last_sample_is_alpha) {
    std::visit([&](auto& values) { drop_alpha_if_opaque(array.axes, values); }, array.values);
  }
  return array;
}

void allocate_values(const fs::path& file, RawArray& array) {
  static const double kMemory = usable_memory_bytes();
  double count = 1;
  for (const Axis& axis : array.axes) {
    if (axis.size < 1 || axis.size > 1 << 28)
      refuse_damaged(file, "an axis has an impossible size");
    count *= axis.size;
  }
  std::visit(
      [&](auto& values) {
        const double bytes = count * sizeof(values[0]);
        if (bytes > kMemory) {
          throw DataError("{} holds {}, but there is only {} of memory: split it into parts.",
                          file.string(), format_bytes(bytes), format_bytes(kMemory));
        }
        values.resize(static_cast<size_t>(count));
      },
      array.values);
}

void refuse_damaged(const fs::path& file, std::string_view detail) {
  throw DataError("{} is damaged or cut short ({}): copy or export it again.", file.string(),
                  detail);
}

}  // namespace starfeed
