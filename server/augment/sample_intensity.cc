#include <cmath>
#include <numbers>
#include <numeric>

#include "server/augment/optics.h"
#include "server/augment/sample_steps.h"

namespace starfeed {
namespace {

using Ops = std::vector<IntensityOp::Kind>;

std::vector<int> first_integers(int count) {
  std::vector<int> all(count);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::vector<int> some_of(std::vector<int> all, int count, Random& random) {
  for (int i = 0; i < count; ++i) std::swap(all[i], all[i + random.below(all.size() - i)]);
  all.resize(count);
  return all;
}

Blur gaussian(const PerAxis& sigma, float mix, StepRandom& rng) {
  Blur blur{{}, mix, {}};
  const Vector sampled = rng.lengths(sigma, StepRandom::Sampled::kOnce);
  for (int axis = 0; axis < 3; ++axis) {
    blur.taps[axis] = gaussian_taps(sampled[axis]);
    if (axis < 3 - rng.recipe.dimensions) continue;
    blur.reach[axis] = gaussian_radius(sigma.each ? (*sigma.each)[axis].high
                                                  : sigma.all.high / rng.recipe.spacing()[axis]);
  }
  return blur;
}

template <class T>
std::shared_ptr<const T> shared(T value) {
  return std::make_shared<const T>(std::move(value));
}

// The ops of one channel, for each ChannelKind. Noise gets its key later.

Ops sample(const IntensityStep& step, StepRandom& rng) {
  return {ScaleShift{rng.value(step.scale), rng.value(step.shift)}};
}

Ops sample(const GammaStep& step, StepRandom& rng) { return {Power{rng.value(step.gamma)}}; }

Ops sample(const ContrastStep& step, StepRandom& rng) { return {Contrast{rng.value(step.factor)}}; }

Ops sample(const NoiseStep& step, StepRandom& rng) {
  return {GaussianNoise{rng.value(step.sigma), {}}};
}

Ops sample(const PoissonStep& step, StepRandom& rng) {
  return {ShotNoise{rng.value(step.photons), {}}};
}

Ops sample(const SaltAndPepperStep& step, StepRandom& rng) {
  return {ImpulseNoise{rng.value(step.share), rng.value(step.low), rng.value(step.high), {}}};
}

Ops sample(const BlurStep& step, StepRandom& rng) { return {gaussian(step.sigma, 1, rng)}; }

Ops sample(const SharpenStep& step, StepRandom& rng) {
  return {gaussian(step.sigma, -rng.value(step.amount), rng)};
}

Ops sample(const PsfStep& step, StepRandom& rng) {
  if (!step.names.empty()) {
    Box reach{{}, {}};
    for (const std::string& name : step.names) reach.include({{}, rng.psfs.at(name)->radius()});
    return {Convolution{rng.psfs.at(step.names[rng.random.below(step.names.size())]), reach.hi}};
  }
  const bool confocal = step.model == PsfStep::kConfocal;
  const Range axial = rng.recipe.dimensions == 3 ? step.axial : Range{};
  const Microscope sampled{confocal, rng.number(step.lateral), rng.number(axial)};
  const Microscope widest{confocal, step.lateral.high, axial.high};
  const Vector spacing = rng.recipe.spacing();
  return {Convolution{shared(sampled.psf(spacing)), widest.radius(spacing)}};
}

Ops sample(const DefocusStep& step, StepRandom& rng) {
  const Vector spacing = rng.recipe.spacing();
  return {Convolution{shared(disc_kernel(rng.number(step.radius), spacing)),
                      disc_radius(step.radius.high, spacing)}};
}

Ops sample(const IlluminationStep& step, StepRandom& rng) {
  const double strength = rng.number(step.strength);
  SmoothField field = SmoothField::splines(rng.integers(step.points), rng.recipe.patch, 1);
  for (float& gain : field.values) gain = rng.value({1 - strength, 1 + strength});
  return {Gain{shared(std::move(field))}};
}

Ops sample(const DepthAttenuationStep& step, StepRandom& rng) {
  const double factor = rng.number(step.factor);
  const int planes = rng.recipe.patch[kZ];
  SmoothField field = SmoothField::splines({1, 1, 1}, rng.recipe.patch, 1);
  field.values = {1};
  for (int z = 1; z < planes; ++z) {
    field.weights[kZ][z] = static_cast<float>(std::pow(factor, z / (planes - 1.0)));
  }
  return {Gain{shared(std::move(field))}};
}

Ops sample(const LowResolutionStep& step, StepRandom& rng) {
  const Vector factors = rng.lengths(step.factor, StepRandom::Sampled::kOnce);
  Vec3 bins{};
  for (int axis = 0; axis < 3; ++axis) {
    const double count = rng.recipe.patch[axis] / std::max(factors[axis], 1.0);
    bins[axis] = std::max(static_cast<int>(std::lround(count)), 1);
  }
  return {Coarsen{bins}};
}

Ops sample(const CutoutStep& step, StepRandom& rng) {
  Ops boxes;
  for (int left = rng.integer(step.count); left > 0; --left) {
    const Vector sizes = rng.lengths(step.size, StepRandom::Sampled::kPerAxis);
    Box box;
    for (int axis = 0; axis < 3; ++axis) {
      const int room = rng.recipe.patch[axis];
      const int size = std::clamp(static_cast<int>(std::lround(sizes[axis])), 1, room);
      box.lo[axis] = static_cast<int>(rng.random.below(room - size + 1));
      box.hi[axis] = box.lo[axis] + size;
    }
    boxes.emplace_back(Fill{box, rng.value(step.value)});
  }
  return boxes;
}

Ops sample(const DropPlanesStep& step, StepRandom& rng) {
  const Vec3& patch = rng.recipe.patch;
  Ops planes;
  for (const int z : some_of(first_integers(patch[kZ]), rng.integer(step.count), rng.random)) {
    planes.emplace_back(Fill{Box::at({z, 0, 0}, {1, patch[kY], patch[kX]}), rng.value(step.value)});
  }
  return planes;
}

Ops sample(const InvertStep& /*step*/, StepRandom& /*rng*/) { return {ScaleShift{-1, 1}}; }

Ops sample(const ClipStep& step, StepRandom& rng) {
  return {Clip{rng.value(step.low), rng.value(step.high)}};
}

// The ops of all of its channels, for each JointKind.

using Channels = const std::vector<int>&;

void sample(const DropChannelsStep& step, Channels channels, StepRandom& rng, SamplePlan& plan) {
  for (const int channel : some_of(channels, rng.integer(step.count), rng.random)) {
    plan.intensity.push_back({Fill{{{}, rng.recipe.patch}, rng.value(step.value)}, channel});
  }
}

// A permutation is a series of swaps. Each names its second channel twice, to make three.
void sample(const ShuffleChannelsStep& /*step*/, Channels channels, StepRandom& rng,
            SamplePlan& plan) {
  constexpr ColourRows kSwap{{{0, 1, 0, 0}, {1, 0, 0, 0}, {1, 0, 0, 0}}};
  for (size_t i = channels.size() - 1; i > 0; --i) {
    const int other = channels[rng.random.below(i + 1)];
    if (other != channels[i])
      plan.intensity.push_back({ColourMatrix{{channels[i], other, other}, kSwap, false}});
  }
}

void sample(const HueSaturationStep& step, Channels rgb, StepRandom& rng, SamplePlan& plan) {
  const double radians = rng.number(step.hue) * std::numbers::pi / 180;
  plan.intensity.push_back(
      {ColourMatrix{{rgb[0], rgb[1], rgb[2]},
                    hue_saturation_matrix(radians, rng.number(step.saturation)),
                    false}});
}

void sample(const StainStep& step, Channels rgb, StepRandom& rng, SamplePlan& plan) {
  const std::array scale{rng.number(step.scale), rng.number(step.scale)};
  const std::array shift{rng.number(step.shift), rng.number(step.shift)};
  std::array turns{kIdentity, kIdentity};
  for (int stain = 0; step.degrees && stain < 2; ++stain) {
    const double radians = rng.number(*step.degrees) * std::numbers::pi / 180;
    turns[stain] = stain_turn(stain, radians, rng.random.uniform(0, 2 * std::numbers::pi));
  }
  // Densities count from the file's black, which normalising by percentiles has moved below 0.
  std::vector<IntensityOp> back;
  for (const int channel : rgb) {
    const auto [offset, range] = plan.source.normalization[channel];
    if (offset <= 0) continue;
    const float white = offset + range;
    plan.intensity.push_back({ScaleShift{range / white, offset / white}, channel});
    back.push_back({ScaleShift{white / range, -offset / range}, channel});
  }
  plan.intensity.push_back(
      {ColourMatrix{{rgb[0], rgb[1], rgb[2]}, stain_matrix(scale, shift, turns), true}});
  plan.intensity.insert(plan.intensity.end(), back.begin(), back.end());
}

void add_with_new_noise(const Ops& ops, int channel, StepRandom& rng, SamplePlan& plan) {
  for (IntensityOp::Kind op : ops) {
    std::visit(
        [&](auto& kind) {
          if constexpr (requires { kind.key; })
            kind.key = std::bit_cast<NoiseKey>(rng.random.bits());
        },
        op);
    plan.intensity.push_back({std::move(op), channel});
  }
}

}  // namespace

void sample_intensity(const Step& step, StepRandom& rng, SamplePlan& plan) {
  if (!rng.random.chance(step.chance)) return;
  const auto chosen = [&](Channels listed) {
    return listed.empty() ? first_integers(plan.source.channels()) : listed;
  };
  std::visit(
      [&]<class Kind>(const Kind& kind) {
        if constexpr (std::is_same_v<Kind, OneOfStep>) {
          sample_intensity(kind.steps[rng.random.below(kind.steps.size())], rng, plan);
        } else if constexpr (std::is_base_of_v<JointKind, Kind>) {
          sample(kind, chosen(kind.channels), rng, plan);
        } else if constexpr (std::is_base_of_v<ChannelKind, Kind>) {
          std::optional<Ops> ops;
          for (const int channel : chosen(kind.channels)) {
            if (!ops || kind.per_channel) ops = sample(kind, rng);
            add_with_new_noise(*ops, channel, rng, plan);
          }
        } else {
          static_assert(
              std::is_base_of_v<GeometricKind, Kind> || std::is_base_of_v<ObjectKind, Kind>,
              "Give the step a base struct.");
        }
      },
      step.kind);
}

}  // namespace starfeed
