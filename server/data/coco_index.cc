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

// "c", "b/c" and "a/b/c" for "a/b/c".
std::vector<std::string> endings_of(fs::path path) {
  std::vector<std::string> endings;
  for (; path.has_filename() && endings.size() < 32; path = path.parent_path())
    endings.push_back(path.filename().string() + (endings.empty() ? "" : "/" + endings.back()));
  return endings;
}

}  // namespace

CocoIndex::CocoIndex(const fs::path& file)
    : file_(file), images_(std::make_shared<std::vector<CocoImage>>(read_coco(file))) {
  for (const CocoImage& image : *images_) {
    for (const std::string& ending : endings_of(path_of(image.file_name)))
      by_ending_[ending].push_back(&image);
  }
}

std::shared_ptr<const Annotations> CocoIndex::find(const fs::path& image) const {
  std::vector<std::string> endings = endings_of(path_of(fs::absolute(image).lexically_normal()));
  while (!endings.empty() && !by_ending_.contains(endings.back())) endings.pop_back();
  if (endings.empty()) return nullptr;
  std::vector<const CocoImage*> fits = by_ending_.at(endings.back());
  const auto has_other_extension = [&](const CocoImage* entry) {
    return !entry->file_name.ends_with(image.extension().string());
  };
  if (!std::ranges::all_of(fits, has_other_extension)) std::erase_if(fits, has_other_extension);
  if (fits.size() > 1) {
    throw DataError("{} lists {} more than once: remove one entry, or give each its folder.", file_,
                    image.filename().string());
  }
  return {images_, &fits[0]->annotations};
}

}  // namespace starfeed
