// What people draw, as the pixels that their tool would fill.
#pragma once

#include <array>
#include <filesystem>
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
  enum class Kind { kPlain, kCell, kNucleus, kBackground };

  int id = 0;  // Its place in the file, from 1.
  Kind kind = Kind::kPlain;
  std::string class_name{};
  std::string name{};
  std::string object{};  // In 3D, those with the same one are one object.
  Plane plane{};
  Area area{};
  Box box{};
  int64_t pixels = 0;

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

  // Sets its box and pixels, or counts it as skipped.
  void add(Annotation annotation);
};

// For each, the index of the smallest that is clearly larger and lies around it, or -1.
std::vector<int> find_holders(std::span<const Annotation> annotations);

}  // namespace starfeed
