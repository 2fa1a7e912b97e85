#include <algorithm>

#include "kernels/half.h"
#include "server/common/errors.h"
#include "server/data/raw_array.h"
#include "server/data/tiff_description.h"
#include "server/data/tiff_file.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

template <class Unsigned>
RawValues integers(const PageFormat& page) {
  if (page.sample_format == SAMPLEFORMAT_INT) return Buffer<std::make_signed_t<Unsigned>>();
  return Buffer<Unsigned>();
}

RawValues values_for(const fs::path& file, const PageFormat& page) {
  const bool real = page.sample_format == SAMPLEFORMAT_IEEEFP;
  const bool plain = page.sample_format == SAMPLEFORMAT_UINT;
  const bool whole = plain || page.sample_format == SAMPLEFORMAT_INT;
  if (real && page.bits == 16) return Buffer<Half>();
  if (real && page.bits == 32) return Buffer<float>();
  if (real && page.bits == 64) return Buffer<double>();
  if ((whole && page.bits == 8) || (plain && page.bits < 8)) return integers<uint8_t>(page);
  if ((whole && page.bits == 16) || (plain && page.bits < 16)) return integers<uint16_t>(page);
  if (whole && page.bits == 32) return integers<uint32_t>(page);
  if (whole && page.bits == 64) return integers<uint64_t>(page);
  throw DataError(
      "{} has {}-bit values of TIFF sample format {}, which are not supported: save it "
      "again as 8, 16 or 32-bit.",
      file.string(), page.bits, page.sample_format);
}

int count_pages(const fs::path& file) {
  TiffFile tiff(file);
  const PageFormat first = tiff.format();
  int pages = 1;
  for (; tiff.next_page(); ++pages) {
    if (tiff.format() != first) {
      throw DataError(
          "{}: page {} differs from the first in size or type: save each image to a "
          "file of its own.",
          file.string(), pages + 1);
    }
  }
  return pages;
}

std::vector<Axis> page_axes(const PageFormat& page) {
  std::vector<Axis> axes{{'Y', static_cast<int>(page.height)}, {'X', static_cast<int>(page.width)}};
  axes.insert(page.planar ? axes.begin() : axes.end(), {Axis::kSamples, page.samples});
  return axes;
}

}  // namespace

RawArray read_tiff(const fs::path& file) {
  const int directories = count_pages(file);
  TiffFile tiff(file);
  const PageFormat page = tiff.format();
  const TiffStack stack = describe_stack(file, tiff.description(), page_axes(page), directories);

  RawArray array{stack.axes, values_for(file, page), page.has_alpha};
  allocate_values(file, array);
  const std::span<uint8_t> bytes = std::visit(
      [](auto& v) {
        return std::span(reinterpret_cast<uint8_t*>(v.data()), v.size() * sizeof v[0]);
      },
      array.values);
  if (stack.pages > directories) {
    tiff.read_contiguous_pages(bytes);
  } else {
    for (size_t done = 0; done < bytes.size(); done += page.page_bytes()) {
      if ((done > 0 && !tiff.next_page()) || tiff.format() != page) {
        refuse_damaged(file, "it changed while it was read");
      }
      tiff.read_page(&bytes[done]);
    }
  }

  if (page.sample_format == SAMPLEFORMAT_IEEEFP && page.bits == 16) {
    const auto& halves = std::get<Buffer<Half>>(array.values);
    Buffer<float> floats(halves.size());
    std::transform(halves.begin(), halves.end(), floats.begin(), from_half);
    array.values = std::move(floats);
  }
  return array;
}

}  // namespace starfeed
