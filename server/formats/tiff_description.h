// TIFF itself knows only a list of pages. ImageJ, OME and tifffile each say in the first page's
// description how those pages form a stack.
#pragma once

#include "server/formats/raw_array.h"

namespace starfeed {

struct TiffStack {
  std::vector<Axis> axes;  // Of the whole array, the page's own included.
  // May be more than the directories: one can stand for all pages, stored back to back.
  int64_t pages = 1;
  std::vector<int64_t> places{};  // Of each page in the array, unless they are in order.
  VoxelSize voxel_size{};
};

inline bool is_aperio(std::string_view description) { return description.starts_with("Aperio"); }

// Slide scanners save a thumbnail, a photo of the label and an overview beside the scan.
bool names_associated_image(const std::string& text);
// Among the images that OME's XML lists after its first.
int count_associated_series(const std::string& xml);

// `page` is the axes of one page. Throws DataError.
TiffStack describe_stack(const std::filesystem::path& file, const std::string& description,
                         const std::vector<Axis>& page, int directories,
                         const std::array<double, 2>& pixel_size);

}  // namespace starfeed
