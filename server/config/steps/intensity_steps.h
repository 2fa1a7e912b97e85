// The steps that change values. docs/augmentations.md defines them.
#pragma once

#include "server/config/steps/parameters.h"

namespace starfeed {

inline constexpr Limits kAnyValue{-1e6, 1e6};
inline constexpr Limits kSigma{0, 64};
inline constexpr Limits kCount{0, 64, true};

// A step that treats each channel by itself.
struct ChannelKind {
  std::vector<int> channels;  // None stands for all.
  bool per_channel = false;
};

// A step that needs several channels at once.
struct JointKind {
  std::vector<int> channels;
};

struct IntensityStep : ChannelKind {
  static constexpr std::string_view kName = "intensity";
  Range scale{1, 1};
  Range shift{0, 0};
  void describe(Parameters& p) {
    // With neither it would do nothing, so it takes the ranges of StarDist's examples.
    if (p.is_reading() && !p.is_given("scale") && !p.is_given("shift")) {
      scale = {0.6, 2};
      shift = {-0.2, 0.2};
    }
    p.range("scale", scale, kAnyValue);
    p.range("shift", shift, kAnyValue);
  }
};

struct GammaStep : ChannelKind {
  static constexpr std::string_view kName = "gamma";
  Range gamma{0.7, 1.5};
  void describe(Parameters& p) { p.range("gamma", gamma, {0.05, 20}); }
};

struct ContrastStep : ChannelKind {
  static constexpr std::string_view kName = "contrast";
  Range factor{0.7, 1.3};
  void describe(Parameters& p) { p.range("factor", factor, {0, 100}); }
};

struct NoiseStep : ChannelKind {
  static constexpr std::string_view kName = "noise";
  Range sigma{0, 0.02};
  void describe(Parameters& p) { p.range("sigma", sigma, {0, kAnyValue.most}); }
};

struct PoissonStep : ChannelKind {
  static constexpr std::string_view kName = "poisson";
  Range photons{20, 200};
  void describe(Parameters& p) { p.range("photons", photons, {1e-6, 1e6}); }
};

struct SaltAndPepperStep : ChannelKind {
  static constexpr std::string_view kName = "salt_and_pepper";
  Range share{0, 0.01};
  Range low{0, 0};
  Range high{1, 1};
  void describe(Parameters& p) {
    p.range("share", share, {0, 1});
    p.range("low", low, kAnyValue);
    p.range("high", high, kAnyValue);
  }
};

struct BlurStep : ChannelKind {
  static constexpr std::string_view kName = "blur";
  PerAxis sigma{{0, 2}};
  void describe(Parameters& p) { p.per_axis("sigma", sigma, kSigma, 0); }
};

struct SharpenStep : ChannelKind {
  static constexpr std::string_view kName = "sharpen";
  Range amount{0, 2};
  PerAxis sigma{{1, 1}};
  void describe(Parameters& p) {
    p.range("amount", amount, {0, 100});
    p.per_axis("sigma", sigma, kSigma, 0);
  }
};

struct PsfStep : ChannelKind {
  static constexpr std::string_view kName = "psf";
  enum Model : size_t { kConfocal, kWidefield };
  std::vector<std::string> names;
  size_t model = kConfocal;
  Range lateral{1, 4};
  Range axial{3, 10};
  void describe(Parameters& p);
};

struct DefocusStep : ChannelKind {
  static constexpr std::string_view kName = "defocus";
  Range radius{1, 3};
  void describe(Parameters& p) { p.range("radius", radius, {0, 64}); }
};

struct IlluminationStep : ChannelKind {
  static constexpr std::string_view kName = "illumination";
  Range strength{0, 0.5};
  PerAxis points{{3, 3}};
  void describe(Parameters& p) {
    p.range("strength", strength, {0, 1});
    p.per_axis("points", points, {1, 8, true}, 1);
  }
};

struct DepthAttenuationStep : ChannelKind {
  static constexpr std::string_view kName = "depth_attenuation";
  Range factor{0.3, 1};
  void describe(Parameters& p) {
    p.require_volumes();
    p.range("factor", factor, {1e-3, 1e3});
  }
};

struct LowResolutionStep : ChannelKind {
  static constexpr std::string_view kName = "low_resolution";
  PerAxis factor{{1, 3}};
  void describe(Parameters& p) { p.per_axis("factor", factor, {1, 64}, 1); }
};

struct CutoutStep : ChannelKind {
  static constexpr std::string_view kName = "cutout";
  Range count{1, 3};
  PerAxis size{{8, 24}};
  Range value{0, 0};
  void describe(Parameters& p) {
    constexpr double kWholeAxis = 1 << 15;
    p.range("count", count, kCount);
    p.per_axis("size", size, {1, kWholeAxis}, kWholeAxis);
    p.range("value", value, kAnyValue);
  }
};

struct DropPlanesStep : ChannelKind {
  static constexpr std::string_view kName = "drop_planes";
  Range count{1, 2};
  Range value{0, 0};
  void describe(Parameters& p);
};

struct InvertStep : ChannelKind {
  static constexpr std::string_view kName = "invert";
  void describe(Parameters& /*p*/) {}
};

struct ClipStep : ChannelKind {
  static constexpr std::string_view kName = "clip";
  Range low{0, 0};
  Range high{1, 1};
  void describe(Parameters& p);
};

struct DropChannelsStep : JointKind {
  static constexpr std::string_view kName = "drop_channels";
  Range count{1, 1};
  Range value{0, 0};
  void describe(Parameters& p);
};

struct ShuffleChannelsStep : JointKind {
  static constexpr std::string_view kName = "shuffle_channels";
  void describe(Parameters& p) const;
};

struct HueSaturationStep : JointKind {
  static constexpr std::string_view kName = "hue_saturation";
  Range hue{-15, 15};
  Range saturation{0.7, 1.3};
  void describe(Parameters& p);
};

struct StainStep : JointKind {
  static constexpr std::string_view kName = "stain";
  Range scale{0.75, 1.25};
  Range shift{-0.05, 0.05};
  std::optional<Range> degrees;  // By which each stain's colour turns.
  void describe(Parameters& p);
};

}  // namespace starfeed
