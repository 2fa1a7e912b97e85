// One COCO file serves many images, and names each with or without folders and extension.
#pragma once

#include <map>
#include <memory>
#include "server/pairing/file_listing.h"

namespace starfeed {

// Each function throws DataError.
class CocoIndex {
 public:
  explicit CocoIndex(const std::filesystem::path& file);

  const std::vector<CocoImage>& images() const { return *images_; }
  // Null if it is not listed.
  std::shared_ptr<const Annotations> find(const std::filesystem::path& image) const;

 private:
  std::string file_;
  std::shared_ptr<const std::vector<CocoImage>> images_;
  std::map<std::string, std::vector<const CocoImage*>> by_ending_;  // Of their paths.
};

struct CocoEntry {
  const Listed* image;
  std::filesystem::path file;
  std::shared_ptr<const Annotations> annotations;
};

// The files may cover only some of the images, as one for each split does. Throws DataError.
std::vector<CocoEntry> find_in_coco(const PairPatterns& patterns, const Listing& images,
                                    std::span<const Listed> files);

}  // namespace starfeed
