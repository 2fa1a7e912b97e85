// Gives each image its mask, and finds the images that have none.
#pragma once

#include "server/pairing/file_pair.h"
#include "server/pairing/matching.h"

namespace starfeed {

struct Pairing {
  std::vector<FilePair> pairs;
  std::vector<FilePair> unlabelled{};
  int64_t companions = 0;  // Files that are named after a labelled image, such as its overlay.
};

// Reports the masks that have no image, and throws DataError for the rest.
Pairing pair_up(const PairPatterns& patterns, Problems& problems);

// Of a folder or glob that has no masks. Throws DataError.
std::vector<FilePair> list_unlabelled(const FilePattern& images, const PairPatterns& like);

// Gives each its file of each layer. Reports the labelled ones that have none.
void add_layers(std::span<const Layer> layers, std::span<FilePair> pairs, Problems& problems);

}  // namespace starfeed
