#include "server/data/pair_coco.h"

#include <spdlog/spdlog.h>

#include "server/data/coco_index.h"

namespace starfeed {

std::vector<FilePair> pair_with_coco(const PairPatterns& patterns, const Listing& images,
                                     std::span<const Listed> files) {
  std::map<std::filesystem::path, FilePair> by_image;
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
      FilePair pair{image.name, image.path, file.path,
                    patterns.classes ? patterns.classes->path() : ""};
      pair.options = patterns.options;
      pair.weight = patterns.weight;
      pair.format = AnnotationFormat::kCoco;
      pair.annotations = annotations;
      if (const auto [other, is_new] = by_image.emplace(image.path, pair); !is_new) {
        throw DataError("{} and {} both list {}: point {} at one of them.",
                        other->second.mask.string(), file.path.string(), image.name.string(),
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
  if (by_image.size() < images.files.size()) {
    spdlog::info("{}: leaving out {} that {} does not list", patterns.images.key,
                 count_of(std::ssize(images.files) - std::ssize(by_image), "image"),
                 patterns.masks.key);
  }
  std::vector<FilePair> pairs;
  pairs.reserve(by_image.size());
  for (auto& entry : by_image) pairs.push_back(std::move(entry.second));
  return pairs;
}

}  // namespace starfeed
