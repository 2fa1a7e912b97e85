#include "server/formats/tiff_file.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <fstream>

#include "server/common/errors.h"
#include "server/formats/readers.h"
#include "server/formats/tiff_description.h"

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

TiffFile::TiffFile(std::filesystem::path path) : path_(std::move(path)), tiff_(nullptr, TIFFClose) {
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(TIFFOpenOptionsAlloc(),
                                                                             TIFFOpenOptionsFree);
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), on_error, this);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), on_warning, this);
  // "m": a mapped file that shrinks would kill the process.
  tiff_.reset(TIFFOpenExt(path_.c_str(), "rm", options.get()));
  check(tiff_ != nullptr);
  if (is_reduced()) check(next_page());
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

void TiffFile::check(bool succeeded) const {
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
    const auto read = TIFFIsTiled(tiff_.get()) != 0 ? TIFFReadRawTile : TIFFReadRawStrip;
    read(tiff_.get(), 0, header, sizeof header);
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
  std::ifstream in(path_, std::ios::binary);
  in.seekg(static_cast<std::streamoff>(TIFFCurrentDirOffset(tiff_.get())));
  const auto number = [&](size_t bytes) {
    uint64_t value = 0;
    auto* first = reinterpret_cast<char*>(&value);
    in.read(first, static_cast<std::streamsize>(bytes));
    if (TIFFIsByteSwapped(tiff_.get()) != 0) std::reverse(first, first + bytes);
    return value;
  };
  // An entry is its tag, its type, its count, and a field that starts with its value.
  const size_t width = TIFFIsBigTIFF(tiff_.get()) != 0 ? 8 : 4;
  for (uint64_t left = number(width == 8 ? 8 : 2); left > 0 && in; --left) {
    const uint64_t tag = number(2);
    const uint64_t type = number(2);
    number(width);
    if (tag == TIFFTAG_PREDICTOR) return number(type == TIFF_LONG ? 4 : 2) != PREDICTOR_NONE;
    number(width);
  }
  return !in;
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
  const auto read = TIFFIsTiled(tiff) != 0 ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
  return read(tiff, index, out.data(), std::ssize(out));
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

  // A strip is a tile as wide as the page.
  const bool tiled = TIFFIsTiled(tiff) != 0;
  const size_t tile_width = tiled ? field<uint32_t>(TIFFTAG_TILEWIDTH, 0) : page.width;
  const size_t tile_height = tiled
                                 ? field<uint32_t>(TIFFTAG_TILELENGTH, 0)
                                 : std::min(field(TIFFTAG_ROWSPERSTRIP, page.height), page.height);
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
  for_each_pixel(tiles, [&](const Vec3& at) {
    const Vec3 corner{0, at[kY] * side[kY], at[kX] * side[kX]};
    const Box seen = Box::at(corner, side).intersect(window);
    const tmsize_t got = read_tile((at[kZ] * down + at[kY]) * across + at[kX], tile);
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
  check(!is_compressed() && TIFFIsTiled(tiff_.get()) == 0 && page.bits == page.value_bytes() * 8);
  std::ifstream in(path_, std::ios::binary);
  in.seekg(static_cast<std::streamoff>(TIFFGetStrileOffset(tiff_.get(), 0)));
  check(in.read(reinterpret_cast<char*>(out.data()), std::ssize(out)).good());
  if (TIFFIsByteSwapped(tiff_.get()) == 0) return;
  for (size_t i = 0; i < out.size(); i += page.value_bytes()) {
    std::reverse(&out[i], &out[i] + page.value_bytes());
  }
}

}  // namespace starfeed
