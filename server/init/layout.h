// Recognises how a data folder is laid out.
#pragma once

#include "server/init/search.h"

namespace starfeed {

struct SourceLayout {
  PairGlobs train;
  std::optional<PairGlobs> validation{};
};

struct FolderLayout {
  std::vector<SourceLayout> sources;
  std::vector<std::string> unlabelled{};  // Globs of images that lie apart from all masks.
};

// It keeps the globs in `stated` that are not empty. `stated_keys` are as for Search. Throws
// DataError.
FolderLayout find_layout(const std::filesystem::path& folder, const PairGlobs& stated,
                         const PairPatterns& stated_keys);

}  // namespace starfeed
