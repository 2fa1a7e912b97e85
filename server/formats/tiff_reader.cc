#include <algorithm>

#include "server/common/errors.h"
#include "server/common/load_threads.h"
#include "server/formats/readers.h"
#include "server/formats/tiff_description.h"
#include "server/formats/tiff_file.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

NumberType type_of(const fs::path& file, const PageFormat& page) {
  const bool real = page.sample_format == SAMPLEFORMAT_IEEEFP;
  const bool plain = page.sample_format == SAMPLEFORMAT_UINT;
  const bool whole = plain || page.sample_format == SAMPLEFORMAT_INT;
  if ((whole && page.bits >= 1 && page.bits <= 64) ||
      (real && page.bits > 8 && page.bits == 8 * page.value_bytes())) {
    return {file, fmt::format("<{}{}", real ? 'f' : plain ? 'u' : 'i', page.value_bytes())};
  }
  throw DataError(
      "{} has {}-bit values of TIFF sample format {}, which are not supported: save it again as 8, "
      "16 or 32-bit.",
      file.string(), page.bits, page.sample_format);
}

int count_pages(const fs::path& file) {
  TiffFile tiff(file);
  if (is_aperio(tiff.description())) return 1;  // The others are levels, a label and overviews.
  const PageFormat first = tiff.format();
  int pages = 1;
  for (; tiff.next_page(); ++pages) {
    if (tiff.format() != first) {
      throw DataError(
          "{}: page {} differs from the first in size or type: save each image to a file of its "
          "own.",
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

// Whether the window's axes are the page's, which a description need not have named.
bool is_within_pages(const Window& window, const std::vector<Axis>& axes, const PageFormat& page) {
  if (window.x_axis != window.y_axis + 1 || window.x_axis >= axes.size()) return false;
  const double after = count_values(std::span(axes).subspan(window.x_axis + 1));
  return std::cmp_equal(axes[window.y_axis].size, page.height) &&
         std::cmp_equal(axes[window.x_axis].size, page.width) &&
         after == (page.planar ? 1 : page.samples);
}

}  // namespace

RawArray read_tiff(const fs::path& file, const ReadRequest& request) {
  const int directories = count_pages(file);
  TiffFile tiff(file);
  const PageFormat page = tiff.format();
  const TiffStack stack =
      describe_stack(file, tiff.description(), page_axes(page), directories, tiff.pixel_size());
  const NumberType type = type_of(file, page);

  RawArray array{stack.axes, type.values(), page.has_alpha, tiff.is_lossy(), stack.voxel_size};
  Box window{{}, {1, static_cast<int>(page.height), static_cast<int>(page.width)}};
  if (request.window && stack.pages == directories &&
      is_within_pages(*request.window, array.axes, page)) {
    narrow_to(*request.window, array);
    window = window.intersect(request.window->box);
  }
  // No codec that TIFF has does better than zstd on zeros. Single bits widen eightfold.
  if (allocate_values(file, request, array, (tiff.is_compressed() ? 1e5 : 1) * 8)) {
    const std::span<uint8_t> bytes = array.bytes();
    if (stack.pages > directories) tiff.read_contiguous_pages(bytes);
    // Each task has to walk to its first page, so there are few.
    constexpr int64_t kMostTasks = 32;
    const int64_t tasks =
        std::clamp<int64_t>(std::ssize(bytes) / (16 * LoadThreads::kValuesPerTask), 1, kMostTasks);
    const auto read_pages = [&](TiffFile& opened, int64_t begin, int64_t end) {
      for (int64_t i = 0; i < end; ++i) {
        if ((i > 0 && !opened.next_page()) || opened.format() != page)
          refuse_damaged(file, "it changed while it was read");
        const int64_t place = stack.places.empty() ? i : stack.places[i];
        if (i >= begin) opened.read_page(window, &bytes[place * (bytes.size() / directories)]);
      }
    };
    LoadThreads::share(stack.pages == directories ? directories : 0,
                       ceil_div<int64_t>(directories, tasks), [&](int64_t begin, int64_t end) {
                         if (begin == 0) return read_pages(tiff, begin, end);
                         TiffFile reopened(file);
                         read_pages(reopened, begin, end);
                       });
  }
  type.finish(array);
  return array;
}

}  // namespace starfeed
