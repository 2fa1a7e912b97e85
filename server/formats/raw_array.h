// An array as a file stores it, before anyone decides what its axes and values mean.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "kernels/base/buffer.h"
#include "kernels/base/shape.h"

namespace starfeed {

using RawValues = std::variant<Buffer<uint8_t>, Buffer<int8_t>, Buffer<uint16_t>, Buffer<int16_t>,
                               Buffer<uint32_t>, Buffer<int32_t>, Buffer<uint64_t>, Buffer<int64_t>,
                               Buffer<float>, Buffer<double>>;

struct Axis {
  static constexpr char kUnnamed = '?';
  // TIFF's and PNG's samples per pixel: channels, unless the file is an array that only fits so.
  static constexpr char kSamples = 'S';

  char name;  // T, Z, Y, X, C, or one of the above.
  int size;

  // For a letter or word from a file's metadata.
  static char named(std::string_view word);

  bool operator==(const Axis&) const = default;
};

double count_values(std::span<const Axis> axes);

// In micrometres, as (z, y, x); 0 where the file does not say.
using VoxelSize = std::array<double, 3>;

// 0 for a unit that is not a length.
double micrometres_in(std::string_view unit);

// Where a NIfTI file lies in space: the steps along its X, Y and Z, and then its first voxel.
using Affine = std::array<std::array<double, 3>, 4>;

using Index = std::vector<int64_t>;

struct RawArray {
  std::vector<Axis> axes;  // Slowest first.
  RawValues values;        // Of the right type even where they are not read.
  bool last_sample_is_alpha = false;
  bool is_lossy = false;
  VoxelSize voxel_size{};
  int exif_orientation = 1;  // From 2 on, viewers turn or flip it.
  std::optional<Affine> affine{};
  Index tile{};  // The shape of its chunks or tiles, if those can be read one by one.

  double value_count() const { return count_values(axes); }
  size_t value_bytes() const;
  std::span<uint8_t> bytes();
};

struct AxisRange {
  size_t axis;
  int begin;
  int size;
};

// A box of an array. It takes all of the axes that it does not name.
using Window = std::vector<AxisRange>;

struct ReadRequest {
  enum class Role { kImage, kMask, kClasses };

  Role role = Role::kImage;  // Decides what a palette means.
  bool with_values = true;
  // Of a pyramid that names its axes, the level with these Y and X; otherwise the full one.
  std::array<int, 2> plane{};
  // More values than this many bytes are refused.
  double most_bytes = 0x1p32;
  Window window{};        // Only TIFF and Zarr heed it; the axes tell.
  bool as_shown = false;  // Applies an EXIF orientation.
  int first_planes = 0;   // For a glance at a stack. Only NumPy's files heed it.
};

// What the readers of all formats share. Each refusal is a DataError.
[[noreturn]] void refuse_damaged(const std::filesystem::path& file, std::string_view detail);

// Checks the axes, and sizes the values if they are asked for; returns whether they are. Where all
// values must be in the file, `most_ratio` is the best that its compression can do.
bool allocate_values(const std::filesystem::path& file, const ReadRequest& request, RawArray& array,
                     std::optional<double> most_ratio);

// A number's type as NumPy writes it: "<u2", "|b1", ">f8".
struct NumberType {
  NumberType(const std::filesystem::path& file, std::string_view code);

  // Empty, of the stored width.
  RawValues values() const;
  // Turns stored values into native ones.
  void finish(RawArray& array) const;

  char kind = 'u';
  size_t bytes = 1;
  bool big_endian = false;
};

// An array in memory. Strides count values.
struct Strided {
  uint8_t* first;
  Index strides;
};

// `order` lists the axes from the slowest to the fastest; by default they are in C order.
Index strides_of(const Index& shape, const Index& order = {});
Index shape_of(const RawArray& array);
// Gives the axes the window's sizes, and returns its corner.
Index narrow_to(const Window& window, RawArray& array);

// The part of `array` that starts at `corner`.
Strided part_of(RawArray& array, const Index& corner);

void copy_block(const Strided& from, const Strided& to, const Index& shape, size_t value_bytes);

// Counts through all indices below `limits` in C order. Returns false after the last.
bool advance(Index& index, const Index& limits);

}  // namespace starfeed
