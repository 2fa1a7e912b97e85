// An array as a file stores it, before anyone decides what its axes and values mean.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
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

// In micrometres, as (z, y, x); 0 where the file does not say.
using VoxelSize = std::array<double, 3>;

// 0 for a unit that is not a length.
double micrometres_in(std::string_view unit);

// Where a NIfTI file lies in space: the step along each of its X, Y and Z, and then its first
// voxel.
using Affine = std::array<std::array<double, 3>, 4>;

struct RawArray {
  std::vector<Axis> axes;  // Slowest first.
  RawValues values;        // Of the right type even where they are not read.
  bool last_sample_is_alpha = false;
  bool is_lossy = false;
  VoxelSize voxel_size{};
  int exif_orientation = 1;  // From 2 on, viewers turn or flip it.
  std::optional<Affine> affine{};

  double value_count() const;
  size_t value_bytes() const;
  std::span<uint8_t> bytes();
};

// A box's Y and X, through all other axes.
struct Window {
  size_t y_axis;
  size_t x_axis;
  Box box;
};

struct ReadRequest {
  enum class Role { kImage, kMask, kClasses };

  Role role = Role::kImage;  // Decides what a palette means.
  bool with_values = true;
  // Of a pyramid that names its axes, the level with these Y and X; otherwise the full one.
  std::array<int, 2> plane{};
  // More values than this many bytes are refused.
  double most_bytes = 0x1p32;
  std::optional<Window> window{};  // Only TIFF and Zarr heed it; the axes tell.
  bool as_shown = false;           // Applies an EXIF orientation.
};

// "cells.h5:/raw" and "cells.zarr/labels/0" have a part inside the container.
struct Location {
  explicit Location(const std::string& path);

  std::filesystem::path container;
  std::string inside;  // With its separator.
};

// By its name: a file that holds an array, or a Zarr store.
bool is_array_name(const std::filesystem::path& path);
// SVS, NIfTI or MRC.
bool is_rare_format(const std::filesystem::path& path);
bool is_matlab_name(const std::filesystem::path& path);

// Some of those that have two or more axes.
std::vector<std::string> hdf5_data_sets(const std::filesystem::path& file);

// Goes by the content, and drops an opaque alpha channel. Throws DataError.
RawArray read_array(const std::filesystem::path& path, const ReadRequest& request = {});

std::vector<RawArray> read_windows(const std::filesystem::path& path, ReadRequest request,
                                   std::span<const Window> windows);

}  // namespace starfeed
