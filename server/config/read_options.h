// How a source's files are read and normalised.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace starfeed {

enum class MaskKind { kAuto, kLabels, kBinary, kInverted, kPieces };
constexpr bool is_split_into_pieces(MaskKind kind) {
  return kind != MaskKind::kAuto && kind != MaskKind::kLabels;
}

// Where a mask's 0 is background. Elsewhere it is not labelled.
enum class Labelled { kAuto, kEverything, kPlanes, kObjects };
// Of an image that an EXIF tag turns.
enum class Orientation { kAuto, kShown, kStored };

enum class Colours { kAsStored, kGrey, kRgb };
enum class CellPart { kCell, kNucleus };

struct NormalizeConfig {
  std::optional<double> divide_by;  // Instead of percentiles. `none` divides by 1.
  double pmin = 1;
  double pmax = 99.8;
  bool joint = false;

  bool operator==(const NormalizeConfig&) const = default;
};

// What a mask's channel holds. A number from 1 on stands for the objects of that class.
enum MaskChannel { kUnusedChannel = 0, kObjectChannel = -1, kClassChannel = -2 };

// How to read the files: mostly what they do not say themselves, or say wrongly.
struct ReadOptions {
  std::string axes;  // Upper case; empty if not given.
  std::string mask_axes;
  MaskKind mask_kind = MaskKind::kAuto;
  std::vector<int> mask_channels;
  Labelled labelled = Labelled::kAuto;
  Orientation orientation = Orientation::kAuto;
  std::optional<int64_t> ignore_label;
  std::optional<double> nan;
  std::vector<int> channels;               // None stands for all.
  std::vector<std::string> channel_files;  // Patterns, where each channel has a file.
  Colours colours = Colours::kAsStored;
  NormalizeConfig normalize;
  bool is_nearest = false;  // The image is resampled as labels are.
  std::vector<std::string> class_names;
  std::vector<std::string> regions;
  std::vector<std::string> background;  // Outlines' classes or names, or a label image's values.
  CellPart cell_part = CellPart::kCell;

  bool masks_have_classes() const {
    return std::ranges::any_of(mask_channels,
                               [](int held) { return held > 0 || held == kClassChannel; });
  }
};

}  // namespace starfeed
