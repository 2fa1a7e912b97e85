// Finds an image in a COCO file, which names it with or without folders and extension.
#pragma once

#include <map>
#include <memory>

#include "server/annotations/annotation_files.h"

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

}  // namespace starfeed
