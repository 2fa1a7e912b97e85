// libtiff, with its errors as DataErrors and its strips and tiles put together into pages.
#pragma once

#include <tiffio.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "kernels/base/shape.h"
#include "server/storage/input_file.h"

namespace starfeed {

struct PageFormat {
  uint32_t width = 0;
  uint32_t height = 0;
  uint16_t samples = 1;
  uint16_t bits = 1;
  uint16_t sample_format = SAMPLEFORMAT_UINT;
  bool planar = false;
  bool has_alpha = false;

  bool operator==(const PageFormat&) const = default;

  // Of a decoded value: packed integers are widened.
  size_t value_bytes() const { return bits <= 8 ? 1 : (bits <= 16 ? 2 : (bits <= 32 ? 4 : 8)); }
  size_t page_bytes() const { return size_t{width} * height * samples * value_bytes(); }
};

// Starts at the first page. Pages do not include a pyramid's lower levels, or pictures such as a
// thumbnail and a slide's label.
class TiffFile {
 public:
  explicit TiffFile(std::filesystem::path path);
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  // Returns false after the last page.
  bool next_page();

  PageFormat format();
  std::string description();
  // Its values' bytes, which last until the next page. Empty unless they are of that type.
  std::string_view private_tag(uint32_t tag, TIFFDataType type);
  bool is_compressed() { return codec() != COMPRESSION_NONE; }
  bool is_lossy();
  bool is_tiled() const { return TIFFIsTiled(tiff_.get()) != 0; }
  // A strip is a tile as wide as the page.
  std::array<uint32_t, 2> tile_shape();
  // As (y, x), in the unit that the description names; 0 if the file has none.
  std::array<double, 2> pixel_size();

  // Decodes the page's tiles that meet the window, in the order that it is stored in.
  void read_page(const Box& window, uint8_t* out);

  // Reads uncompressed pages that follow this one without directories of their own.
  void read_contiguous_pages(std::span<uint8_t> out);

 private:
  static int on_error(TIFF* tiff, void* self, const char* module, const char* format, va_list args);
  static int on_warning(TIFF* tiff, void* self, const char* module, const char* format,
                        va_list args);
  static tmsize_t on_read(void* self, void* to, tmsize_t bytes);
  static toff_t on_seek(void* self, toff_t offset, int whence);
  void check(bool succeeded) const;
  uint16_t codec();
  bool is_reduced();
  bool is_lower_level();
  bool is_associated_image();
  bool has_stray_predictor();
  tmsize_t read_tile(uint32_t index, std::span<uint8_t> out);
  template <class T>
  T field(uint32_t tag, T otherwise);

  std::filesystem::path path_;
  InputFile input_;
  uint64_t position_ = 0;
  std::exception_ptr failure_;  // It cannot be thrown through libtiff.
  std::string problem_;         // The first that libtiff reported.
  PageFormat first_;
  int associated_series_ = 0;  // That the first page announces, and that have not come yet.
  bool decoding_ = false;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_;
};

}  // namespace starfeed
