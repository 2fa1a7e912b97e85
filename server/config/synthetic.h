// What generated cells are like: the recipe's key `synthetic`.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "server/config/range.h"

namespace starfeed {

enum class Look { kFluorescence, kHistology, kPhaseContrast, kBrightField, kMembranes };

inline constexpr std::string_view kLookNames[] = {"fluorescence", "histology", "phase_contrast",
                                                  "bright_field", "membranes"};

// What can be measured from labelled images. Whatever is absent or empty has a wide default, which
// depends on the look.
struct CellTraits {
  std::vector<Look> looks;
  std::optional<Range> diameter;
  std::optional<Range> elongation;
  std::optional<Range> cover;
  std::optional<Range> contrast;
  std::optional<Range> noise;
  // These three are by channel.
  std::vector<double> colour;
  std::vector<double> black;
  std::vector<double> white;
};

// The limits of those ranges.
inline constexpr Range kDiameters{3, 1024};
inline constexpr Range kElongations{1, 12};
inline constexpr Range kCovers{0, 1};
inline constexpr Range kContrasts{0.5, 1000};
inline constexpr Range kNoises{0, 1};

// No look goes below it by default.
inline constexpr double kLeastUsualDiameter = 8;

struct Synthetic : CellTraits {
  double share = 0;
};

}  // namespace starfeed
