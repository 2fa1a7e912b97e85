#include <unistd.h>

#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <memory>

// It needs <cstdio> first.
#include <jpeglib.h>
// And this needs that.
#include <jerror.h>

#include "server/common/errors.h"
#include "server/formats/orientation.h"
#include "server/formats/readers.h"
#include "server/storage/input_file.h"

namespace starfeed {
namespace {

class JpegReader {
 public:
  explicit JpegReader(const std::filesystem::path& path)
      : path_(path), file_(std::fopen(LocalName(path).c_str(), "rb"), std::fclose) {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = [](j_common_ptr jpeg, int level) {
      if (level < 0 && !static_cast<JpegReader*>(jpeg->client_data)->is_harmless()) on_error(jpeg);
    };
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }

  RawArray read(const ReadRequest& request) {
    if (!file_) refuse_damaged(path_, "it cannot be opened");
    guarded([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_stdio_src(&jpeg_, file_.get());
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xFFFF);
      jpeg_read_header(&jpeg_, TRUE);
    });
    if (jpeg_.out_color_space != JCS_GRAYSCALE && jpeg_.out_color_space != JCS_RGB) {
      throw DataError("{} is neither grey nor RGB: save it again as one of them.", path_.string());
    }
    RawArray array{{{'Y', static_cast<int>(jpeg_.image_height)},
                    {'X', static_cast<int>(jpeg_.image_width)},
                    {Axis::kSamples, jpeg_.num_components}},
                   Buffer<uint8_t>()};
    array.is_lossy = true;
    for (const auto* marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      constexpr std::string_view kStart("Exif\0\0", 6);
      const std::span bytes(marker->data, marker->data_length);
      if (bytes.size() < kStart.size() || !std::equal(kStart.begin(), kStart.end(), bytes.begin()))
        continue;
      array.exif_orientation = exif_orientation_of(bytes.subspan(kStart.size()));
      break;
    }
    if (!allocate_values(path_, request, array, 1e4)) return array;
    uint8_t* values = array.bytes().data();
    guarded([&] {
      jpeg_start_decompress(&jpeg_);
      while (jpeg_.output_scanline < jpeg_.output_height) {
        JSAMPROW row =
            values + size_t{jpeg_.output_scanline} * jpeg_.image_width * jpeg_.num_components;
        jpeg_read_scanlines(&jpeg_, &row, 1);
      }
      jpeg_finish_decompress(&jpeg_);
    });
    return array;
  }

 private:
  // Errors come by longjmp, so `calls` must hold nothing that has a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(jump_) != 0) refuse_damaged(path_, problem_);
    calls();
  }

  bool is_harmless() {
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), problem_);
    if (errors_.msg_code != JWRN_EXTRANEOUS_DATA) return is_harmless_jpeg_warning(problem_);
    if (jpeg_.input_scan_number == 0) return true;
    // After pixels, spare bytes are what corruption leaves, unless they are a writer's padding.
    const int64_t count = errors_.msg_parm.i[0];
    const int64_t end = std::ftell(file_.get()) - static_cast<int64_t>(jpeg_.src->bytes_in_buffer);
    std::string spare(std::clamp<int64_t>(count, 0, end), '!');
    return pread(fileno(file_.get()), spare.data(), spare.size(), end - std::ssize(spare)) ==
               count &&
           spare.find_first_not_of('\0') == std::string::npos;
  }

  static void on_error(j_common_ptr jpeg) {
    auto* self = static_cast<JpegReader*>(jpeg->client_data);
    jpeg->err->format_message(jpeg, self->problem_);
    std::longjmp(self->jump_, 1);
  }

  std::filesystem::path path_;
  std::unique_ptr<FILE, int (*)(FILE*)> file_;
  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf jump_{};
  char problem_[JMSG_LENGTH_MAX] = {};
};

}  // namespace

RawArray read_jpeg(const std::filesystem::path& file, const ReadRequest& request) {
  return JpegReader(file).read(request);
}

}  // namespace starfeed
