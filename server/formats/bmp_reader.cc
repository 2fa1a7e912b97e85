// Windows bitmaps. The libraries that read them give a palette's colours, where a mask needs its
// indices.
#include <algorithm>
#include <cstring>

#include "server/formats/gzip_file.h"
#include "server/formats/readers.h"

namespace starfeed {
namespace {

struct [[gnu::packed]] BmpHeader {
  char file_header[10];
  uint32_t pixels_at;
  uint32_t info_bytes;
  int32_t width;
  int32_t height;  // Negative if the top row comes first.
  uint16_t planes;
  uint16_t bits;
  uint32_t compression;
  char unused[12];
  uint32_t colours;
  uint32_t important_colours;
};

using Colour = std::array<uint8_t, 4>;  // Blue, green, red, and a byte that is not used.

template <class T>
std::span<uint8_t> bytes_of(T& value) {
  return {reinterpret_cast<uint8_t*>(&value), sizeof value};
}

bool is_plain(const BmpHeader& header, GzipFile& in) {
  constexpr uint32_t kBitFields = 3;
  const int bits = header.bits;
  if (header.info_bytes < 40) return false;
  if (header.compression == 0)
    return bits == 1 || bits == 4 || bits == 8 || bits == 24 || bits == 32;
  if (header.compression != kBitFields || bits != 32) return false;
  std::array<uint32_t, 3> masks{};
  in.read_at(sizeof header, bytes_of(masks));
  return masks == std::array<uint32_t, 3>{0xFF0000, 0xFF00, 0xFF};
}

}  // namespace

RawArray read_bmp(const std::filesystem::path& file, const ReadRequest& request) {
  GzipFile in(file);
  BmpHeader header{};
  in.read_at(0, bytes_of(header));
  if (!is_plain(header, in)) {
    throw DataError("{} is a compressed, 16-bit or very old BMP: save it again as PNG or TIFF.",
                    file.string());
  }
  const size_t bits = header.bits;
  // A mask's palette only colours its ids. An image's palette holds its values.
  const bool uses_palette = bits <= 8 && request.role == ReadRequest::Role::kImage;
  std::array<Colour, 256> palette{};
  if (uses_palette) {
    const size_t colours = header.colours == 0 ? 1U << bits : std::min(+header.colours, 256U);
    in.read_at(int64_t{14} + header.info_bytes, bytes_of(palette).first(sizeof(Colour) * colours));
  }
  const auto is_grey = [](const Colour& c) { return c[0] == c[1] && c[1] == c[2]; };
  const int samples = bits <= 8 && std::ranges::all_of(palette, is_grey) ? 1 : 3;
  const int height = std::abs(std::max(+header.height, -INT32_MAX));
  const int width = header.width;
  RawArray array{{{'Y', height}, {'X', width}, {Axis::kSamples, samples}}, {}};
  if (!allocate_values(file, request, array, 8 * 3)) return array;

  Buffer<uint8_t> row(round_up<size_t>(width * bits, 32) / 8);
  for (int64_t i = 0; i < height; ++i) {
    in.read_at(header.pixels_at + i * std::ssize(row), row);
    uint8_t* out = &array.bytes()[(header.height < 0 ? i : height - 1 - i) * width * samples];
    for (size_t bit = 0; bit < width * bits; bit += bits) {
      const uint8_t* colour = &row[bit / 8];
      const uint8_t index = bits > 8 ? 0 : *colour >> (8 - bits - bit % 8) & ((1U << bits) - 1);
      if (bits <= 8) colour = uses_palette ? palette[index].data() : &index;
      out = std::reverse_copy(colour, colour + samples, out);
    }
  }
  return array;
}

}  // namespace starfeed
