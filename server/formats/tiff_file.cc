#include "server/formats/tiff_file.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>

#include "server/common/errors.h"
#include "server/formats/readers.h"
#include "server/formats/tiff_description.h"
#include "server/storage/address.h"

namespace starfeed {
namespace {

// Values that are no whole number of bytes wide are packed from the highest bit down.
void unpack_row(const uint8_t* from, size_t count, const PageFormat& format, uint8_t* to) {
  const size_t bytes = format.value_bytes();
  if (format.bits == bytes * 8) {
    std::memcpy(to, from, count * bytes);
    return;
  }
  const int spare = 64 - format.bits;
  for (size_t i = 0, bit = 0; i < count; ++i, bit += format.bits) {
    uint64_t value = 0;
    if (format.bits == 24) {  // libtiff has put these in the host's byte order.
      std::memcpy(&value, from + bit / 8, 3);
    } else {
      __uint128_t window = 0;
      for (size_t byte = bit / 8; byte * 8 < bit + format.bits; ++byte)
        window = window << 8 | from[byte];
      value = static_cast<uint64_t>(window >> (-(bit + format.bits) % 8));
    }
    value <<= spare;
    value = format.sample_format == SAMPLEFORMAT_INT ? static_cast<int64_t>(value) >> spare
                                                     : value >> spare;
    std::memcpy(to + i * bytes, &value, bytes);
  }
}

}  // namespace

TiffFile::TiffFile(std::filesystem::path path)
    : path_(std::move(path)), input_(path_), tiff_(nullptr, TIFFClose) {
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), on_warning, this);
  const auto write = [](void*, void*, tmsize_t) { return tmsize_t{-1}; };
  const auto close = [](void*) { return 0; };
  const auto size = [](void* self) { return static_cast<TiffFile*>(self)->input_.size(); };
  tiff_.reset(TIFFClientOpenExt(path_.c_str(), "rm", this, on_read, write, on_seek, close, size,
                                nullptr, nullptr, options.get()));
  check(tiff_ != nullptr);
  if (is_reduced()) check(next_page());
  if (!is_tiled()) input_.fetch_whole();
  first_ = format();
  associated_series_ = count_associated_series(description());
}

int TiffFile::on_error(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* format,
                       va_list args) {
  char text[256];
  std::vsnprintf(text, sizeof text, format, args);
  std::string& problem = static_cast<TiffFile*>(self)->problem_;
  if (problem.empty()) problem = text;
  return 1;
}

int TiffFile::on_warning(TIFF* tiff, void* self, const char* module, const char* format,
                         va_list args) {
  auto& file = *static_cast<TiffFile*>(self);
  if (!file.decoding_ || module == nullptr || std::string_view(module) != "JPEGLib" ||
      !file.problem_.empty())
    return 1;
  on_error(tiff, self, module, format, args);
  if (is_harmless_jpeg_warning(file.problem_)) file.problem_.clear();
  return 1;
}

tmsize_t TiffFile::on_read(void* self, void* to, tmsize_t bytes) {
  auto& file = *static_cast<TiffFile*>(self);
  try {
    const size_t count = file.failure_ ? 0 : file.input_.read(file.position_, to, bytes);
    file.position_ += count;
    return static_cast<tmsize_t>(count);
  } catch (const std::exception&) {
    file.failure_ = std::current_exception();
    return -1;
  }
}

toff_t TiffFile::on_seek(void* self, toff_t offset, int whence) {
  auto& file = *static_cast<TiffFile*>(self);
  if (whence != SEEK_SET) offset += whence == SEEK_END ? file.input_.size() : file.position_;
  return file.position_ = offset;
}

void TiffFile::check(bool succeeded) const {
  if (failure_) std::rethrow_exception(failure_);  // libtiff goes on without a tag that it lacks.
  if (!succeeded) refuse_damaged(path_, problem_.empty() ? "data is missing" : problem_);
}

template <class T>
T TiffFile::field(uint32_t tag, T otherwise) {
  T value = otherwise;
  TIFFGetField(tiff_.get(), tag, &value);
  return value;
}

bool TiffFile::is_reduced() {
  return (field<uint32_t>(TIFFTAG_SUBFILETYPE, 0) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) != 0;
}

// Not every writer marks a pyramid's levels.
bool TiffFile::is_lower_level() {
  PageFormat page = format();
  const double shrink = static_cast<double>(first_.width) / std::max(page.width, 1U);
  const bool in_proportion = shrink > 1.5 && std::abs(first_.height / shrink - page.height) <= 1.5;
  page.width = first_.width;
  page.height = first_.height;
  return in_proportion && page == first_;
}

// It is named as one, or is a small picture in colour.
bool TiffFile::is_associated_image() {
  const PageFormat page = format();
  if (first_.width == 0 || page == first_) return false;
  const bool is_small = 4.0 * page.width * page.height <= 1.0 * first_.width * first_.height;
  return associated_series_-- > 0 || names_associated_image(description()) ||
         (is_small && page.bits == 8 && page.samples >= 3);
}

std::string_view TiffFile::private_tag(uint32_t tag, TIFFDataType type) {
  const TIFFField* known = TIFFFindField(tiff_.get(), tag, TIFF_ANY);
  uint32_t count = 0;
  const char* values = nullptr;
  if (known == nullptr || TIFFFieldDataType(known) != type || TIFFFieldPassCount(known) == 0 ||
      TIFFFieldReadCount(known) != TIFF_VARIABLE2 ||
      TIFFGetField(tiff_.get(), tag, &count, &values) == 0)
    return {};
  return {values, size_t{count} * TIFFDataWidth(type)};
}

uint16_t TiffFile::codec() { return field<uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE); }

bool TiffFile::is_lossy() {
  const uint16_t compression = codec();
  if (compression == COMPRESSION_WEBP) {
    char header[16] = {};
    const auto read = is_tiled() ? TIFFReadRawTile : TIFFReadRawStrip;
    read(tiff_.get(), 0, header, sizeof header);
    check(true);
    return !std::string_view(header, sizeof header).ends_with("VP8L");
  }
  // LERC's error bound is in its data, not in a tag.
  return compression == COMPRESSION_JPEG || compression == COMPRESSION_OJPEG ||
         compression == COMPRESSION_LERC;
}

std::array<double, 2> TiffFile::pixel_size() {
  const auto size = [&](uint32_t tag) {
    const auto per_unit = field<float>(tag, 0);
    return per_unit > 0 ? 1.0 / per_unit : 0;
  };
  return {size(TIFFTAG_YRESOLUTION), size(TIFFTAG_XRESOLUTION)};
}

bool TiffFile::next_page() {
  do {
    if (TIFFLastDirectory(tiff_.get()) != 0) return false;
    problem_.clear();
    check(TIFFReadDirectory(tiff_.get()) != 0);
  } while (is_reduced() || is_lower_level() || is_associated_image());
  return true;
}

PageFormat TiffFile::format() {
  PageFormat format;
  format.width = field<uint32_t>(TIFFTAG_IMAGEWIDTH, 0);
  format.height = field<uint32_t>(TIFFTAG_IMAGELENGTH, 0);
  format.samples = field<uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1);
  format.bits = field<uint16_t>(TIFFTAG_BITSPERSAMPLE, 1);
  format.sample_format = field<uint16_t>(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
  format.planar =
      format.samples > 1 && field<uint16_t>(TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE;
  uint16_t count = 0;
  const uint16_t* extras = nullptr;
  if (TIFFGetField(tiff_.get(), TIFFTAG_EXTRASAMPLES, &count, &extras) != 0 && count > 0) {
    format.has_alpha = extras[count - 1] != EXTRASAMPLE_UNSPECIFIED;
  }
  return format;
}

std::string TiffFile::description() { return field<const char*>(TIFFTAG_IMAGEDESCRIPTION, ""); }

// Under these codecs libtiff notes the tag but drops its value, and would give the differences.
bool TiffFile::has_stray_predictor() {
  const uint16_t compression = codec();
  if ((compression != COMPRESSION_PACKBITS && compression != COMPRESSION_LERC) ||
      TIFFFindField(tiff_.get(), TIFFTAG_PREDICTOR, TIFF_ANY) == nullptr)
    return false;
  uint64_t next = TIFFCurrentDirOffset(tiff_.get());
  const auto number = [&](size_t bytes) {
    uint64_t value = 0;
    auto* first = reinterpret_cast<char*>(&value);
    check(input_.read(std::exchange(next, next + bytes), first, bytes) == bytes);
    if (TIFFIsByteSwapped(tiff_.get()) != 0) std::reverse(first, first + bytes);
    return value;
  };
  // An entry is its tag, its type, its count, and a field that starts with its value.
  const size_t width = TIFFIsBigTIFF(tiff_.get()) != 0 ? 8 : 4;
  for (uint64_t left = number(width == 8 ? 8 : 2); left > 0; --left) {
    const uint64_t tag = number(2);
    const uint64_t type = number(2);
    number(width);
    if (tag == TIFFTAG_PREDICTOR) return number(type == TIFF_LONG ? 4 : 2) != PREDICTOR_NONE;
    number(width);
  }
  return false;
}

// A sparse file leaves out tiles of zeros, and libtiff would read the file's header for them.
tmsize_t TiffFile::read_tile(uint32_t index, std::span<uint8_t> out) {
  TIFF* tiff = tiff_.get();
  int unlisted = 0;
  if (TIFFGetStrileOffsetWithErr(tiff, index, &unlisted) == 0) {
    check(unlisted == 0 && TIFFGetStrileByteCount(tiff, index) == 0);
    std::fill(out.begin(), out.end(), 0);
    return std::ssize(out);
  }
  const auto read = is_tiled() ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
  return read(tiff, index, out.data(), std::ssize(out));
}

std::array<uint32_t, 2> TiffFile::tile_shape() {
  if (is_tiled())
    return {field<uint32_t>(TIFFTAG_TILELENGTH, 0), field<uint32_t>(TIFFTAG_TILEWIDTH, 0)};
  const PageFormat page = format();
  return {std::min(field(TIFFTAG_ROWSPERSTRIP, page.height), page.height), page.width};
}

void TiffFile::read_page(const Box& window, uint8_t* out) {
  TIFF* tiff = tiff_.get();
  const PageFormat page = format();
  const uint16_t compression = codec();
  const auto colours = field<uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
  const bool jpeg_colour =
      colours == PHOTOMETRIC_YCBCR && compression == COMPRESSION_JPEG && !page.planar;
  if (TIFFIsCODECConfigured(compression) == 0 || has_stray_predictor() ||
      (compression == COMPRESSION_JPEG && page.bits != 8) ||
      (colours >= PHOTOMETRIC_YCBCR && !jpeg_colour) ||
      field<uint32_t>(TIFFTAG_IMAGEDEPTH, 1) != 1) {
    throw DataError(
        "{} uses a TIFF compression ({}), predictor, colour space ({}) or tile depth that is not "
        "supported: save it again as grey or RGB, with Deflate, LZW or no compression.",
        path_.string(), compression, colours);
  }
  if (jpeg_colour) TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);

  const size_t tile_height = tile_shape()[0];
  const size_t tile_width = tile_shape()[1];
  const size_t samples = page.planar ? 1 : page.samples;
  const size_t row_bytes = (tile_width * samples * page.bits + 7) / 8;
  const size_t pixel_bytes = samples * page.value_bytes();
  check(row_bytes > 0 && tile_height > 0 && std::max(tile_width, tile_height) <= 1U << 28 &&
        tile_height <= (page.page_bytes() + (64U << 20)) / row_bytes);
  Buffer<uint8_t> tile(row_bytes * tile_height);

  problem_.clear();
  decoding_ = true;
  Buffer<uint8_t> row(tile_width * pixel_bytes);
  const Vec3 shape = window.shape();
  const size_t across = ceil_div<size_t>(page.width, tile_width);
  const size_t down = ceil_div<size_t>(page.height, tile_height);
  const Vec3 side{1, static_cast<int>(tile_height), static_cast<int>(tile_width)};
  Box tiles{{0, window.lo[kY] / side[kY], window.lo[kX] / side[kX]}, ceil_div(window.hi, side)};
  tiles.hi[kZ] = static_cast<int>(page.samples / samples);
  const auto index_of = [&](const Vec3& at) { return (at[kZ] * down + at[kY]) * across + at[kX]; };
  if (is_remote(path_)) {
    std::vector<ByteRange> ranges;
    for_each_pixel(tiles, [&](const Vec3& at) {
      ranges.push_back(
          {TIFFGetStrileOffset(tiff, index_of(at)), TIFFGetStrileByteCount(tiff, index_of(at))});
    });
    input_.fetch(ranges);
  }
  for_each_pixel(tiles, [&](const Vec3& at) {
    const Vec3 corner{0, at[kY] * side[kY], at[kX] * side[kX]};
    const Box seen = Box::at(corner, side).intersect(window);
    const tmsize_t got = read_tile(index_of(at), tile);
    check(got >= static_cast<tmsize_t>((seen.hi[kY] - corner[kY]) * row_bytes) && problem_.empty());
    for (int y = seen.lo[kY]; y < seen.hi[kY]; ++y) {
      unpack_row(&tile[(y - corner[kY]) * row_bytes], (seen.hi[kX] - corner[kX]) * samples, page,
                 row.data());
      const int64_t to = flat_index(shape, at[kZ], y - window.lo[kY], seen.lo[kX] - window.lo[kX]);
      std::memcpy(out + to * pixel_bytes, &row[(seen.lo[kX] - corner[kX]) * pixel_bytes],
                  seen.shape()[kX] * pixel_bytes);
    }
  });
  decoding_ = false;
}

void TiffFile::read_contiguous_pages(std::span<uint8_t> out) {
  const PageFormat page = format();
  check(!is_compressed() && !is_tiled() && page.bits == page.value_bytes() * 8);
  check(input_.read(TIFFGetStrileOffset(tiff_.get(), 0), out.data(), out.size()) == out.size());
  if (TIFFIsByteSwapped(tiff_.get()) == 0) return;
  for (size_t i = 0; i < out.size(); i += page.value_bytes()) {
    std::reverse(&out[i], &out[i] + page.value_bytes());
  }
}

}  // namespace starfeed
