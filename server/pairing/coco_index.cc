#include "server/pairing/coco_index.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "server/common/errors.h"
#include "server/formats/readers.h"
#include "server/storage/address.h"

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

// Enough of each to tell two drawings apart.
auto outlines_of(const Annotations& annotations) {
  std::multiset<std::tuple<Vec3, Vec3, int64_t, std::string>> outlines;
  for (const Annotation& each : annotations.all)
    outlines.emplace(each.box.lo, each.box.hi, each.pixels, each.class_name);
  return outlines;
}

// LIVECell lists some images under two ids.
std::vector<CocoImage> each_once(const fs::path& file) {
  std::vector<CocoImage> images;
  std::map<std::string, size_t> places;
  std::set<std::string> repeated;
  std::set<std::string> differing;
  for (CocoImage& image : read_coco(file)) {
    const auto [place, is_new] = places.try_emplace(image.file_name, images.size());
    if (is_new) {
      images.push_back(std::move(image));
      continue;
    }
    Annotations& kept = images[place->second].annotations;
    if (kept.all.empty()) std::swap(kept, image.annotations);
    const bool agrees =
        image.annotations.all.empty() || outlines_of(kept) == outlines_of(image.annotations);
    (agrees ? repeated : differing).insert(image.file_name);
  }
  const auto warn = [&](const std::set<std::string>& names, std::string_view outcome) {
    if (names.empty()) return;
    spdlog::warn("{} lists {} more than once, such as {:.200}, {}", printable(file.string()),
                 count_of(std::ssize(names), "image"), printable(*names.begin()), outcome);
  };
  warn(repeated, "and each is used once");
  warn(differing, "with other outlines, so neither entry is used: remove the wrong one");
  std::erase_if(images,
                [&](const CocoImage& image) { return differing.contains(image.file_name); });
  return images;
}

}  // namespace

CocoIndex::CocoIndex(const fs::path& file)
    : file_(file), images_(std::make_shared<std::vector<CocoImage>>(each_once(file))) {
  for (const CocoImage& image : *images_) {
    for (const std::string& ending : endings_of(path_of(image.file_name)))
      by_ending_[ending].push_back(&image);
  }
}

std::shared_ptr<const Annotations> CocoIndex::find(const fs::path& image) const {
  std::vector<std::string> endings = endings_of(path_of(normal_path(image)));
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

std::vector<CocoEntry> find_in_coco(const PairPatterns& patterns, const Listing& images,
                                    std::span<const Listed> files) {
  if (files.empty()) return {};
  std::map<std::filesystem::path, CocoEntry> by_image;
  // Where each folder has a file of its own, their names may recur.
  std::map<std::string, std::vector<const Listed*>> by_folder;
  for (const Listed& image : images.files) {
    by_folder[""].push_back(&image);
    if (!image.name.empty()) by_folder[*image.name.begin()].push_back(&image);
  }
  for (const Listed& file : files) {
    const CocoIndex index(file.path);
    std::map<const Annotations*, const Listed*> used;
    for (const Listed* listed : by_folder[file.name.has_parent_path() ? *file.name.begin() : ""]) {
      const Listed& image = *listed;
      const auto annotations = index.find(image.path);
      if (!annotations) continue;
      if (const auto [other, is_new] =
              by_image.emplace(image.path, CocoEntry{&image, file.path, annotations});
          !is_new) {
        throw DataError("{} and {} both list {}: point {} at one of them.",
                        other->second.file.string(), file.path.string(), image.name.string(),
                        patterns.masks.key);
      }
      if (const auto [other, is_new] = used.emplace(annotations.get(), &image); !is_new) {
        throw DataError("{} and {} both fit one entry of {}: narrow {} with a glob.",
                        other->second->path.string(), image.path.string(), file.path.string(),
                        patterns.images.key);
      }
    }
    for (const CocoImage& entry : index.images()) {
      if (used.contains(&entry.annotations)) continue;
      if (used.empty()) {
        throw DataError("{} lists images such as {:.200}, but {} has none of them: correct {}.",
                        file.path.string(), entry.file_name, patterns.images.path().string(),
                        patterns.images.key);
      }
      spdlog::log(images.is_whole_folder ? spdlog::level::warn : spdlog::level::info,
                  "{} lists {} that {} lacks, such as {:.200}", printable(file.path.string()),
                  count_of(std::ssize(index.images()) - std::ssize(used), "image"),
                  patterns.images.key, printable(entry.file_name));
      break;
    }
  }
  std::vector<CocoEntry> entries;
  entries.reserve(by_image.size());
  for (auto& entry : by_image) entries.push_back(std::move(entry.second));
  return entries;
}

}  // namespace starfeed
