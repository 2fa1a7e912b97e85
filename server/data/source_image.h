// One image with its mask, ready to be sampled.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "server/data/class_table.h"
#include "server/data/foreground_index.h"
#include "server/data/mask.h"
#include "server/data/pairing.h"
#include "server/data/pixels.h"

namespace starfeed {

using Extents = std::array<double, 3>;

struct ObjectPlace {
  Box box;
  Vec3 pixel;  // One of its own.
};

struct SourceImage {
  std::string name;
  Pixels pixels;
  Mask mask;
  ObjectClasses classes;
  std::vector<ObjectPlace> places;  // By code, where there are classes.
  ForegroundIndex foreground;
  std::optional<Extents> median_extents;  // Of the objects' bounding boxes, if there are any.
  uint64_t hash = 0;                      // Of all that batches depend on.
  size_t bytes = 0;

  SourceView view() const;
};

// `table` is the one that `files.classes` names, if it names one. Throws DataError.
SourceImage load_source(const FilePair& files, const ClassTable* table, const DataConfig& config,
                        int dimensions);

SourceImage make_source(std::string name, Pixels pixels, Mask mask, ObjectClasses classes,
                        int dimensions);

// Per axis. Nothing for an empty list.
std::optional<Extents> median_of(std::vector<Extents> extents);

}  // namespace starfeed
