// Whether files are an image and its mask, by a look at them and at their names.
#pragma once

#include <map>

#include "server/pairing/file_pair.h"
#include "server/pairing/name_affixes.h"

namespace starfeed {

// By the last part of a path that is named for any role.
std::optional<Role> role_by_name(const std::filesystem::path& path);

// It looks at each file once. Paths start at `folder`.
class PairJudge {
 public:
  explicit PairJudge(std::filesystem::path folder) : folder_(std::move(folder)) {}

  bool may_be_image(const std::filesystem::path& file);
  bool may_be_mask(const std::filesystem::path& file);
  bool is_picture(const std::filesystem::path& file);  // Surely no label image.
  bool is_readable(const std::filesystem::path& file);
  // How many signs speak for it; nothing if it cannot be.
  std::optional<int> evidence_for(const FilePair& pair);

  std::string misfit;  // Of the first pair that it has rejected for its sizes.

 private:
  struct Look {
    std::vector<int> sizes;  // Of the long axes. Empty if it cannot be read.
    bool has_channels = false;
    std::optional<bool> is_labels;
    std::optional<Role> named;
  };

  const Look& look_at(const std::filesystem::path& file);

  std::filesystem::path folder_;
  std::map<std::filesystem::path, Look> looks_;
};

}  // namespace starfeed
