// The reader of each format, and what they share. Each function throws DataError.
#pragma once

#include <optional>

#include "server/formats/raw_array.h"

namespace starfeed {

RawArray read_tiff(const std::filesystem::path& file, const ReadRequest& request);
RawArray read_png(const std::filesystem::path& file, const ReadRequest& request);
RawArray read_jpeg(const std::filesystem::path& file, const ReadRequest& request);
RawArray read_npy(const std::filesystem::path& file, const ReadRequest& request);
// Records or pickles, which read_npy refuses.
bool npy_has_objects(const std::filesystem::path& file);
RawArray read_nifti(const std::filesystem::path& file, const ReadRequest& request);
RawArray read_mrc(const std::filesystem::path& file, const ReadRequest& request);
// Or MATLAB.
RawArray read_hdf5(const Location& location, const ReadRequest& request);
RawArray read_zarr(const std::filesystem::path& path, const ReadRequest& request);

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

using Index = std::vector<int64_t>;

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
