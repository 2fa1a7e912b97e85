// An array as a file stores it, before anyone decides what its axes and values mean.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <variant>
#include <vector>

#include "kernels/buffer.h"

namespace starfeed {

using RawValues = std::variant<Buffer<uint8_t>, Buffer<int8_t>, Buffer<uint16_t>, Buffer<int16_t>,
                               Buffer<uint32_t>, Buffer<int32_t>, Buffer<uint64_t>, Buffer<int64_t>,
                               Buffer<float>, Buffer<double>>;

struct Axis {
  static constexpr char kUnnamed = '?';
  // TIFF's and PNG's samples per pixel: channels, unless the file is an array that only fits so.
  static constexpr char kSamples = 'S';

  char name;  // Z, Y, X, C, T, or one of the above.
  int size;

  bool operator==(const Axis&) const = default;
};

struct RawArray {
  std::vector<Axis> axes;  // Slowest first.
  RawValues values;
  bool last_sample_is_alpha = false;
};

// What to make of a palette.
enum class FileRole { kImage, kMask };

bool is_image_file(const std::filesystem::path& file);

// Reads a TIFF or PNG file, whichever its content is, and drops an opaque alpha channel.
// Throws DataError.
RawArray read_array(const std::filesystem::path& file, FileRole role);

// For the readers. Each throws DataError.
RawArray read_tiff(const std::filesystem::path& file);
RawArray read_png(const std::filesystem::path& file, FileRole role);
// Sizes `array.values` for its axes, unless they claim more than memory holds.
void allocate_values(const std::filesystem::path& file, RawArray& array);
[[noreturn]] void refuse_damaged(const std::filesystem::path& file, std::string_view detail);

}  // namespace starfeed
