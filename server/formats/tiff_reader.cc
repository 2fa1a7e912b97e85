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

// Where a page's own axes are among the file's, which a description need not have named.
struct PageAxes {
  size_t first;
  size_t y;
};

std::optional<PageAxes> find_page_axes(std::span<const Axis> axes, const PageFormat& page) {
  for (size_t y = axes.size() - std::min<size_t>(axes.size(), 1); y-- > 0;) {
    if (std::cmp_not_equal(axes[y].size, page.height) ||
        std::cmp_not_equal(axes[y + 1].size, page.width) ||
        count_values(axes.subspan(y + 2)) != (page.planar ? 1 : page.samples))
      continue;
    if (!page.planar) return PageAxes{y, y};
    if (y > 0 && axes[y - 1].size == page.samples) return PageAxes{y - 1, y};
  }
  return std::nullopt;
}

// The pages that a window takes, and its box within each.
class PageWindow {
 public:
  // It narrows the array, unless the window cuts through a page's samples.
  PageWindow(const Window& window, const std::optional<PageAxes>& axes, const PageFormat& page,
             RawArray& array)
      : box{{}, {1, static_cast<int>(page.height), static_cast<int>(page.width)}} {
    const auto is_possible = [&](const AxisRange& range) {
      return range.axis < axes->first || range.axis == axes->y || range.axis == axes->y + 1;
    };
    if (!axes || !std::ranges::all_of(window, is_possible)) return;
    whole_ = shape_of(array);
    whole_.resize(axes->first);
    corner_ = narrow_to(window, array);
    part_ = shape_of(array);
    for (const int axis : {kY, kX}) {
      box.lo[axis] = static_cast<int>(corner_[axes->y + axis - kY]);
      box.hi[axis] = box.lo[axis] + static_cast<int>(part_[axes->y + axis - kY]);
    }
  }

  // From its place among all pages.
  std::optional<int64_t> place_of(int64_t page) const {
    if (whole_.empty()) return page;
    int64_t place = 0;
    int64_t stride = 1;
    for (size_t i = whole_.size(); i-- > 0; page /= whole_[i], stride *= part_[i]) {
      const int64_t index = page % whole_[i] - corner_[i];
      if (index < 0 || index >= part_[i]) return std::nullopt;
      place += index * stride;
    }
    return place;
  }

  Box box;

 private:
  Index whole_;
  Index corner_;
  Index part_;
};

}  // namespace

RawArray read_tiff(const fs::path& file, const ReadRequest& request) {
  const int directories = count_pages(file);
  TiffFile tiff(file);
  const PageFormat page = tiff.format();
  const TiffStack stack =
      describe_stack(file, tiff.description(), page_axes(page), directories, tiff.pixel_size());
  const NumberType type = type_of(file, page);

  RawArray array{stack.axes, type.values(), page.has_alpha, tiff.is_lossy(), stack.voxel_size};
  const std::optional<PageAxes> axes =
      stack.pages == directories ? find_page_axes(array.axes, page) : std::nullopt;
  if (axes && tiff.is_tiled()) {
    array.tile.assign(array.axes.size(), 1);
    std::ranges::copy(tiff.tile_shape(), &array.tile[axes->y]);
  }
  const PageWindow window(request.window, axes, page, array);
  // No codec that TIFF has does better than zstd on zeros. Single bits widen eightfold.
  if (allocate_values(file, request, array, (tiff.is_compressed() ? 1e5 : 1) * 8)) {
    const std::span<uint8_t> bytes = array.bytes();
    if (stack.pages > directories) tiff.read_contiguous_pages(bytes);
    // Each task has to walk to its first page, so there are few.
    constexpr int64_t kMostTasks = 32;
    const int64_t tasks =
        std::clamp<int64_t>(std::ssize(bytes) / (16 * LoadThreads::kValuesPerTask), 1, kMostTasks);
    const size_t page_bytes = volume(window.box.shape()) * page.samples * page.value_bytes();
    const auto read_pages = [&](TiffFile& opened, int64_t begin, int64_t end) {
      for (int64_t i = 0; i < end; ++i) {
        if ((i > 0 && !opened.next_page()) || opened.format() != page)
          refuse_damaged(file, "it changed while it was read");
        const auto place = window.place_of(stack.places.empty() ? i : stack.places[i]);
        if (i >= begin && place) opened.read_page(window.box, &bytes[*place * page_bytes]);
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
