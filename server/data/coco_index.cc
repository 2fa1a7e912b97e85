#include "server/data/coco_index.h"

#include <algorithm>

#include "server/common/errors.h"
#include "server/formats/raw_array.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

fs::path path_of(std::string name) {
  std::replace(name.begin(), name.end(), '\\', '/');
  const fs::path path = lower_case(name);
  return is_array_name(path) ? path.parent_path() / path.stem() : path;
}

// How many of their last parts two paths share.
int likeness(fs::path one, fs::path other) {
  int parts = 0;
  for (; one.has_filename() && one.filename() == other.filename(); ++parts) {
    one = one.parent_path();
    other = other.parent_path();
  }
  return parts;
}

}  // namespace

CocoIndex::CocoIndex(const fs::path& file)
    : file_(file), images_(std::make_shared<std::vector<CocoImage>>(read_coco(file))) {
  for (const CocoImage& image : *images_)
    by_name_.emplace(path_of(image.file_name).filename(), &image);
}

std::shared_ptr<const Annotations> CocoIndex::find(const fs::path& image) const {
  const fs::path own = path_of(fs::absolute(image).lexically_normal());
  std::multimap<std::pair<int, bool>, const CocoImage*, std::greater<>> fits;
  for (auto [entry, end] = by_name_.equal_range(own.filename()); entry != end; ++entry) {
    const std::string& name = entry->second->file_name;
    fits.emplace(
        std::pair(likeness(path_of(name), own), name.ends_with(image.extension().string())),
        entry->second);
  }
  if (fits.empty()) return nullptr;
  if (fits.count(fits.begin()->first) > 1) {
    throw DataError("{} lists {} more than once: remove one entry, or give each its folder.", file_,
                    image.filename().string());
  }
  return {images_, &fits.begin()->second->annotations};
}

}  // namespace starfeed
