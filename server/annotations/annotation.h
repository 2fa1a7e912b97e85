// Outlines that people have made, as the pixels that their tool would fill.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/labels/runs.h"

namespace starfeed {

// Of one plane, in raster order. No two touch, and their Z and label are 0.
using Area = std::vector<Run>;

// From 0, and -1 where the file does not say.
struct Plane {
  int t = -1;
  int z = -1;
  int page = -1;  // Instead of the two, as ImageJ counts: channels first, then Z, then time.

  auto operator<=>(const Plane&) const = default;
};

struct Annotation {
  enum class Kind {
    kPlain,
    kDetection,  // These four are what QuPath has found, in a plain one or in a frame.
    kCell,
    kCellWithoutNucleus,
    kNucleus,
    kFrame,       // QuPath's tile or TMA core, which is never an object.
    kBox,         // It lies around an object that has no outline.
    kPoint,       // Only until its file is read.
    kCrowd,       // COCO's mark for many objects, which CVAT also sets on single ones.
    kBackground,  // Once Labkit's is marked, the rest is not known.
  };

  int id = 0;  // Its place in the file, from 1.
  Kind kind = Kind::kPlain;
  std::string class_name{};
  bool is_starred = false;  // QuPath ignores a class whose name ends in "*".
  std::string name{};
  std::string object{};  // In 3D, those with the same one are one object.
  Plane plane{};
  Area area{};
  Box box{};
  int64_t pixels = 0;
  std::vector<Area> polygons{};  // If it has several. Only until its file is read.

  bool is_detected() const { return kind >= Kind::kDetection && kind <= Kind::kNucleus; }
  // What messages call its kind of object.
  std::string_view label() const;
  // By its class or its name, in any case.
  bool is_called(std::string_view word) const;
};

inline constexpr std::string_view kUnclassified = "Unclassified";

// Those of one image.
struct Annotations {
  std::vector<Annotation> all;
  int skipped = 0;                            // Points, lines, and outlines that hold no pixel.
  std::optional<std::array<int, 2>> shape{};  // The image's Y and X, where the file says.
  // The most pixels, in its whole data set, of a detection or a COCO outline that is no crowd.
  int64_t largest_elsewhere = 0;

  // The most pixels of those that fit.
  int64_t largest(const std::function<bool(const Annotation&)>& fits) const;
  // Sets its box and pixels, or counts it as skipped.
  void add(Annotation annotation);
  // Some tools save all objects of a class as one outline. With `may_split`, each polygon of such
  // an outline becomes one of its own.
  void settle_polygons(bool may_split);
  // Counts the points as skipped. One that lies on no outline becomes a box around its object.
  void settle_points();
};

// For each, the index of the smallest that is clearly larger and lies around it, or -1.
std::vector<int> find_holders(std::span<const Annotation> annotations);

}  // namespace starfeed
