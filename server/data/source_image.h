// One image with its mask, ready to be sampled.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "server/data/foreground_index.h"
#include "server/data/mask.h"
#include "server/data/pairing.h"
#include "server/data/pixels.h"

namespace starfeed {

using Extents = std::array<double, 3>;

struct SourceImage {
  std::string name;
  Pixels pixels;
  Mask mask;
  ForegroundIndex foreground;
  std::optional<Extents> median_extents;  // Of the objects' bounding boxes, if there are any.
  uint64_t hash = 0;                      // Of all that batches depend on.
  size_t bytes = 0;

  SourceView view() const;
};

// Throws DataError.
SourceImage load_source(const FilePair& files, const DataConfig& config, int dimensions);

SourceImage make_source(std::string name, Pixels pixels, Mask mask);

// Per axis. Nothing for an empty list.
std::optional<Extents> median_of(std::vector<Extents> extents);

}  // namespace starfeed
