#include "server/synthetic/optics_ops.h"

#include <bit>

#include "server/augment/optics.h"

namespace starfeed {
namespace {

// `sigma` is in pixels of the finest axis.
Blur gaussian_blur(const Recipe& recipe, const Vector& sigma, float mix) {
  constexpr double kSigmas = 2.5;  // Beyond that, the taps cost more than they show.
  Blur blur{{}, mix, {}};
  for (int axis = 0; axis < 3; ++axis) {
    const bool is_used = axis >= 3 - recipe.dimensions;
    blur.taps[axis] = gaussian_taps(is_used ? sigma[axis] / recipe.spacing()[axis] : 0, kSigmas);
    blur.reach[axis] = static_cast<int>(blur.taps[axis].size() / 2);
  }
  return blur;
}

// DIC adds the slope along one direction: the difference to the picture when it is shifted.
Blur relief(float strength, const Vector& direction) {
  Blur shifted{{std::vector{1.0F}}, strength, {0, 1, 1}};
  for (const int axis : {kY, kX}) {
    const auto half = static_cast<float>(direction[axis] / 2);
    shifted.taps[axis] = {-half, 1, half};
  }
  return shifted;
}

// Uneven light, which in a volume also fades with depth.
Gain illumination(const Recipe& recipe, SceneRandom& random) {
  SmoothField field = SmoothField::splines({2, 3, 3}, recipe.patch, 1);
  const float strength = random.between(0, 0.25);
  for (float& gain : field.values) gain = random.factor(strength / 2);
  const float fading = random.is_flat() ? 1 : random.between(0.4, 1);
  for (size_t i = field.values.size() / 2; i < field.values.size(); ++i) field.values[i] *= fading;
  return {std::make_shared<const SmoothField>(std::move(field))};
}

std::vector<IntensityOp::Kind> ops_of_channel(const Setting& setting, const Style& style,
                                              SceneRandom& random) {
  const Recipe& recipe = setting.recipe;
  std::vector<IntensityOp::Kind> ops;
  if (style.optics == Style::Optics::kHalo) {
    // The picture less a share of its blurred self: that gives both the halo and the shade-off.
    const double sigma = style.halo_sigma;
    ops.emplace_back(
        gaussian_blur(recipe, {0, sigma, sigma}, style.strength / (style.strength - 1)));
  } else if (style.optics == Style::Optics::kRelief) {
    ops.emplace_back(relief(style.strength, random.direction()));
  }
  const double axial = style.blur * random.between(1, 3);
  // The scene's edges are a little soft already.
  if (style.blur > 0.6 || !random.is_flat())
    ops.emplace_back(gaussian_blur(recipe, {axial, style.blur, style.blur}, 1));
  if (style.blank_level == 0 || !random.is_flat()) ops.emplace_back(illumination(recipe, random));
  ops.emplace_back(Stretch{0, 0, 1});
  if (style.gamma != 1) ops.emplace_back(Power{style.gamma});
  if (style.saturation > 0) ops.emplace_back(Clip{-1, style.saturation});
  // Without a cell, the strongest thing in the picture is faint.
  const float noise = setting.noise * (setting.cover > 0 ? 1.0F : 3.0F);
  if (style.counts_photons && noise > 0.03) {
    const float offset = random.spread(0.01, 0.3);
    ops.emplace_back(ScaleShift{1, offset});
    ops.emplace_back(ShotNoise{(0.3F + offset) / (noise * noise), {}});
    ops.emplace_back(ScaleShift{1, -offset});
  } else if (noise > 0) {
    ops.emplace_back(GaussianNoise{noise, {}});
  }
  if (const double sigma = random.sometimes(0.25, 0.4, 0.8); sigma > 0)
    ops.emplace_back(gaussian_blur(recipe, {0, sigma, sigma}, 1));
  return ops;
}

}  // namespace

std::vector<IntensityOp> optics_ops(const Setting& setting, const Style& style,
                                    SceneRandom& random) {
  const std::vector<IntensityOp::Kind> each = ops_of_channel(setting, style, random);
  std::vector<IntensityOp> ops;
  for (IntensityOp::Kind op : each) {
    for (int channel = 0; channel < (style.is_grey ? 1 : setting.channels()); ++channel) {
      std::visit(
          [&](auto& kind) {
            if constexpr (requires { kind.key; }) kind.key = std::bit_cast<NoiseKey>(random.bits());
            if constexpr (requires { kind.from; }) kind.from = channel;
          },
          op);
      ops.push_back({op, channel});
    }
  }
  const auto value_at = [&given = setting.recipe.synthetic](int channel, double share) {
    const double black = given.black.empty() ? 0 : given.black[channel];
    return static_cast<float>(black +
                              ((given.white.empty() ? 1 : given.white[channel]) - black) * share);
  };
  // A patch's values span less or more than its whole image's do.
  const bool fades = !random.is_flat() && style.blank_level == 0;
  const float range =
      setting.cover > 0 ? random.spread(fades ? 0.43 : 0.7, 1.3) : random.spread(0.08, 0.6);
  const float darkest = style.blank_level * (1 - range) + random.between(-0.03, 0.05);
  for (int i = 1; i <= setting.channels(); ++i) {
    const int channel = i % setting.channels();  // The first comes last, as the others may read it.
    ops.push_back({Stretch{style.is_grey ? 0 : channel, value_at(channel, darkest),
                           value_at(channel, darkest + range)},
                   channel});
  }
  // Stretch's probes may miss all of very few cells, which then come out far too bright.
  for (int channel = 0; setting.cover < 0.05 && channel < setting.channels(); ++channel) {
    const float one = value_at(channel, -4);
    const float other = value_at(channel, 6);
    ops.push_back({Clip{std::min(one, other), std::max(one, other)}, channel});
  }
  return ops;
}

}  // namespace starfeed
