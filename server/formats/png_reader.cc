#include <png.h>

#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <memory>

#include "server/formats/orientation.h"
#include "server/formats/readers.h"
#include "server/storage/input_file.h"

namespace starfeed {
namespace {

class PngReader {
 public:
  explicit PngReader(const std::filesystem::path& path)
      : path_(path),
        file_(std::fopen(LocalName(path).c_str(), "rb"), std::fclose),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, on_warning)),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  RawArray read(const ReadRequest& request) {
    if (!file_ || info_ == nullptr) refuse_damaged(path_, "it cannot be opened");
    guarded([&] { read_header(request.role); });

    RawArray array;
    const int height = static_cast<int>(png_get_image_height(png_, info_));
    array.axes = {{'Y', height},
                  {'X', static_cast<int>(png_get_image_width(png_, info_))},
                  {Axis::kSamples, png_get_channels(png_, info_)}};
    array.last_sample_is_alpha = (png_get_color_type(png_, info_) & PNG_COLOR_MASK_ALPHA) != 0;
    if (png_get_bit_depth(png_, info_) == 16) array.values = Buffer<uint16_t>();
    png_bytep exif = nullptr;
    if (png_uint_32 size = 0; png_get_eXIf_1(png_, info_, &size, &exif) != 0)
      array.exif_orientation = exif_orientation_of({exif, size});
    // Deflate shrinks by 1032 at most, and one bit of a palette becomes three bytes.
    if (!allocate_values(path_, request, array, 1032 * 24)) return array;

    uint8_t* bytes = array.bytes().data();
    std::vector<png_bytep> rows(height);
    for (size_t y = 0; y < rows.size(); ++y) rows[y] = bytes + y * png_get_rowbytes(png_, info_);
    guarded([&] {
      png_read_image(png_, rows.data());
      png_read_end(png_, nullptr);
    });
    return array;
  }

 private:
  // libpng reports errors by longjmp, so `calls` must hold nothing that has a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) refuse_damaged(path_, problem_);
    calls();
  }

  void read_header(ReadRequest::Role role) {
    png_init_io(png_, file_.get());
    png_set_user_limits(png_, 1 << 28, 1 << 28);
    png_read_info(png_, info_);
    // A mask's palette only colours its ids. An image's palette holds its values.
    if (role == ReadRequest::Role::kImage &&
        png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE) {
      png_set_palette_to_rgb(png_);
      png_set_strip_alpha(png_);
      if (palette_is_grey()) png_set_rgb_to_gray_fixed(png_, PNG_ERROR_ACTION_NONE, -1, -1);
    }
    png_set_packing(png_);
    png_set_swap(png_);
    png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
  }

  bool palette_is_grey() const {
    png_colorp colours = nullptr;
    int count = 0;
    png_get_PLTE(png_, info_, &colours, &count);
    return std::all_of(colours, colours + count,
                       [](const png_color& c) { return c.red == c.green && c.green == c.blue; });
  }

  static void on_error(png_structp png, png_const_charp message) {
    static_cast<PngReader*>(png_get_error_ptr(png))->problem_ = message;
    png_longjmp(png, 1);
  }
  static void on_warning(png_structp /*png*/, png_const_charp /*message*/) {}

  std::filesystem::path path_;
  std::string problem_;
  std::unique_ptr<FILE, int (*)(FILE*)> file_;
  png_structp png_;
  png_infop info_;
};

}  // namespace

RawArray read_png(const std::filesystem::path& file, const ReadRequest& request) {
  return PngReader(file).read(request);
}

}  // namespace starfeed
