// The steps that move pixels. docs/augmentations.md defines them.
#pragma once

#include "kernels/base/shape.h"
#include "server/config/steps/parameters.h"

namespace starfeed {

struct GeometricKind {};

struct FlipStep : GeometricKind {
  static constexpr std::string_view kName = "flip";
  Axes axes{kY, kX};
  void describe(Parameters& p);
};

struct FlipRot90Step : GeometricKind {
  static constexpr std::string_view kName = "flip_rot90";
  Axes axes{kY, kX};
  void describe(Parameters& p);
};

struct RotateStep : GeometricKind {
  static constexpr std::string_view kName = "rotate";
  Range degrees{0, 360};
  Axes axes{kY, kX};  // The plane that turns, or all three for a random one.
  void describe(Parameters& p);
};

struct ScaleStep : GeometricKind {
  static constexpr std::string_view kName = "scale";
  PerAxis factor{{0.8, 1.25}};
  std::optional<Range> diameter;  // In place of the factor.
  static constexpr Limits kFactor{0.05, 20};
  Axes axes;
  void describe(Parameters& p);
};

struct ShearStep : GeometricKind {
  static constexpr std::string_view kName = "shear";
  PerAxis degrees{{-10, 10}};
  void describe(Parameters& p);
};

struct TranslateStep : GeometricKind {
  static constexpr std::string_view kName = "translate";
  PerAxis amount{{-10, 10}};
  void describe(Parameters& p);
};

struct ElasticStep : GeometricKind {
  static constexpr std::string_view kName = "elastic";
  PerAxis points{{5, 5}};
  PerAxis amount{{10, 10}};
  Axes axes;
  void describe(Parameters& p);
};

}  // namespace starfeed
