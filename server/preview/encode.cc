#include "server/preview/encode.h"

#include <png.h>

#include <cstdio>
#include <cstdlib>
#include <memory>

// It needs <cstdio> first.
#include <jpeglib.h>

#include "server/common/atomic_write.h"
#include "server/common/errors.h"

namespace starfeed {

void write_png(const cv::Mat& picture, const std::filesystem::path& file) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.width = picture.cols;
  image.height = picture.rows;
  image.format = PNG_FORMAT_RGB;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::vector<char> bytes(size);
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, picture.data, 0, nullptr) == 0) {
    throw RunError("the picture cannot be encoded ({}): lower --count or --size.", image.message);
  }
  if (const std::error_code error = replace_file(file, {bytes.data(), size})) {
    throw RunError("{} cannot be written ({}): name another file after -o.", file.string(),
                   error.message());
  }
}

std::string encode_jpeg(cv::Mat picture) {
  jpeg_compress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &bytes, &size);
  jpeg.image_width = picture.cols;
  jpeg.image_height = picture.rows;
  jpeg.input_components = 3;
  jpeg.in_color_space = JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg.optimize_coding = TRUE;
  // Thin outlines keep their colours only at full resolution.
  jpeg.comp_info[0].h_samp_factor = jpeg.comp_info[0].v_samp_factor = 1;
  jpeg_start_compress(&jpeg, TRUE);
  for (int y = 0; y < picture.rows; ++y) {
    JSAMPROW row = picture.ptr(y);
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  const std::unique_ptr<unsigned char, decltype(&std::free)> owner(bytes, std::free);
  return {bytes, bytes + size};
}

}  // namespace starfeed
