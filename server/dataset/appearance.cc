#include "server/dataset/appearance.h"

#include <fmt/core.h>

#include <numbers>

#include "server/common/quantile.h"
#include "server/common/text.h"

namespace starfeed {
namespace {

// To two digits, or more for the ends of the values, as `init` writes it.
double rounded(double value, int digits = 2) {
  return *parse_number<double>(fmt::format("{:.{}g}", value, digits));
}

// In pixels of the plane. In a volume it is that of an ellipsoid with the object's depth.
double typical_diameter(const SourceImage& image, int dimensions) {
  std::vector<double> diameters;
  for (const ObjectPlace& place : std::span(image.places).subspan(1, image.mask.object_count())) {
    const double area =
        static_cast<double>(place.pixels) * (dimensions == 2 ? 1 : 1.5 / place.box.shape()[kZ]);
    diameters.push_back(std::sqrt(4 * area / std::numbers::pi));
  }
  return quantile_of(std::move(diameters), 0.5);
}

double cover_of(const SourceImage& image) {
  int64_t pixels = 0;
  for (const ObjectPlace& place : std::span(image.places).subspan(1, image.mask.object_count()))
    pixels += place.pixels;
  return static_cast<double>(pixels) /
         static_cast<double>(volume(image.mask.shape) - image.ignored_pixels());
}

// The median over an image's objects.
template <class Measure>
double typical(const SampledImage& sample, const Measure& measure) {
  std::vector<double> values(sample.objects.size());
  std::ranges::transform(sample.objects, values.begin(), measure);
  return quantile_of(std::move(values), 0.5);
}

// The standard deviation that gives those second differences.
double noise_in(const SampledChannel& channel) {
  return channel.bends.count == 0 ? 0 : channel.bends.mean() * std::sqrt(std::numbers::pi / 12);
}

// How far the object's pixels lie from the mean around it, as a root mean square, without noise.
double signal_in(const SampledChannel& channel) {
  const double offset =
      channel.inside.mean() - (channel.around.count > 0 ? channel.around.mean() : channel.least);
  const double texture = channel.inside.variance() - std::pow(noise_in(channel), 2);
  return std::sqrt(offset * offset + std::max(texture, 0.0));
}

double contrast_in(const SampledChannel& channel) {
  const double clutter =
      channel.around.count > 0 ? channel.around.variance() - std::pow(noise_in(channel), 2) : 0;
  return signal_in(channel) / std::sqrt(std::max(clutter, 1e-30));
}

// Sets `black` and `white`, on the scale of the normalised images.
void measure_values(std::span<const SampledImage> samples, CellTraits& traits) {
  for (int c = 0; c < samples[0].image.channels(); ++c) {
    std::vector<double> darkest;
    std::vector<double> brightest;
    for (const auto& [image, objects] : samples) {
      const auto [offset, range] = image.pixels.normalization[c];
      for (const SampledObject& object : objects) {
        darkest.push_back((object.channels[c].least - offset) / range);
        brightest.push_back((object.channels[c].most - offset) / range);
      }
    }
    const auto within_limits = [](double value) {
      return rounded(std::clamp<double>(value, -kLargestValue / 2, kLargestValue / 2), 4);
    };
    traits.black.push_back(within_limits(quantile_of(std::move(darkest), 0.3)));
    traits.white.push_back(within_limits(quantile_of(std::move(brightest), 0.8)));
  }
}

// Of a stored value, in the way from black to white.
double span_of(const SourceImage& image, const CellTraits& traits, int channel) {
  const double span = traits.white.empty() ? 1 : traits.white[channel] - traits.black[channel];
  return std::max(std::abs(span * image.pixels.normalization[channel].range), 1e-30);
}

// A stain's colour is its optical density, and a dye's is how much brighter it makes the objects.
std::vector<double> measure_colour(std::span<const SampledImage> samples, ImageKind kind,
                                   const CellTraits& traits) {
  std::vector<double> colour(samples[0].image.channels());
  for (int c = 0; c < std::ssize(colour); ++c) {
    for (const SampledImage& sample : samples) {
      const double white =
          sample.image.pixels.largest * sample.image.pixels.normalization[c].range +
          sample.image.pixels.normalization[c].offset;
      colour[c] += std::max(
          0.0, typical(sample, [&](const SampledObject& object) {
            const SampledChannel& channel = object.channels[c];
            if (kind == ImageKind::kHistology)
              return -std::log(
                  std::clamp(channel.inside.mean() / std::max(white, 1e-30), 1e-3, 1.0));
            const double around = channel.around.count > 0 ? channel.around.mean() : channel.least;
            return (channel.inside.mean() - around) / span_of(sample.image, traits, c);
          }));
    }
  }
  const double strongest = std::ranges::max(colour);
  for (double& part : colour) part = strongest > 0 ? std::round(100 * part / strongest) / 100 : 1;
  return colour;
}

}  // namespace

ImageKind find_image_kind(std::span<const SampledImage> samples) {
  int objects = 0;
  int bright = 0;
  int dark = 0;
  int coloured = 0;
  for (const SampledImage& sample : samples) {
    for (const SampledObject& object : sample.objects) {
      if (object.channels[0].around.count == 0) continue;
      double brightest = -HUGE_VAL;
      double overall = 0;
      for (const SampledChannel& channel : object.channels) {
        const double spread =
            std::sqrt((channel.inside.variance() + channel.around.variance()) / 2);
        const double contrast =
            (channel.inside.mean() - channel.around.mean()) / std::max(spread, 1e-30);
        brightest = std::max(brightest, contrast);
        overall += std::clamp(contrast, -10.0, 10.0) / static_cast<double>(object.channels.size());
      }
      ++objects;
      bright += brightest > 1 ? 1 : 0;
      dark += overall < -0.3 ? 1 : 0;
      coloured += object.is_coloured && object.channels.size() == 3 ? 1 : 0;
    }
  }
  if (2 * bright >= objects) return ImageKind::kFluorescence;
  return 2 * std::min(dark, coloured) > objects ? ImageKind::kHistology : ImageKind::kPhaseContrast;
}

CellTraits measure_traits(std::span<const SampledImage> samples, const DataFacts& facts,
                          bool has_unit_range) {
  CellTraits traits;
  if (samples.empty()) return traits;
  if (!has_unit_range) measure_values(samples, traits);
  int strongest = 0;
  if (samples[0].image.channels() > 1 && facts.kind != ImageKind::kPhaseContrast) {
    traits.colour = measure_colour(samples, facts.kind, traits);
    strongest = static_cast<int>(std::ranges::max_element(traits.colour) - traits.colour.begin());
  }

  const double wider = 1.25 + 1.5 / static_cast<double>(samples.size());
  const auto widened = [&](const auto& measure, double down, double up, const Range& limits) {
    std::vector<double> values(samples.size());
    std::ranges::transform(samples, values.begin(), measure);
    const auto [least, most] = std::ranges::minmax(values);
    return Range{std::clamp(rounded(least / down), limits.low, limits.high),
                 std::clamp(rounded(most * up), limits.low, limits.high)};
  };
  const double pixel = facts.stated_anisotropy ? (*facts.stated_anisotropy)[kX] : 1;
  using S = const SampledImage&;
  using O = const SampledObject&;
  traits.diameter =
      widened([&](S s) { return pixel * typical_diameter(s.image, *facts.dimensions); }, wider,
              wider, {6, kDiameters.high});
  traits.elongation = widened([](S s) { return typical(s, [](O o) { return o.elongation; }); },
                              std::sqrt(wider), std::sqrt(wider), {1.05, kElongations.high});
  traits.cover =
      widened([](S s) { return cover_of(s.image); }, wider, 1.5 * wider, {0.02, kCovers.high});
  // Blurred edges count as background, so a clean image seems to have less contrast than it has.
  traits.contrast = widened(
      [&](S s) {
        return typical(s, [&](O o) { return std::min(contrast_in(o.channels[strongest]), 100.0); });
      },
      wider, 2 * wider, {1, kContrasts.high});
  traits.noise = widened(
      [&](S s) {
        return typical(s, [&](O o) { return noise_in(o.channels[strongest]); }) /
               span_of(s.image, traits, strongest);
      },
      2 * wider, wider, {0.002, 0.3});
  const auto has_background = [](S s) {
    return typical(s, [](O o) { return o.channels[0].around.count; }) > 0;
  };
  const auto is_partly_ignored = [](S s) {
    return 2 * s.image.ignored_pixels() > volume(s.image.mask.shape);
  };
  if (std::ranges::none_of(samples, has_background) &&
      std::ranges::all_of(samples, is_partly_ignored)) {
    // Only the objects are labelled, so nothing says what they look like beside the rest.
    traits.cover = traits.contrast = std::nullopt;
    return traits;
  }

  using enum Look;
  if (facts.kind == ImageKind::kFluorescence) traits.looks = {kFluorescence};
  if (facts.kind == ImageKind::kHistology) traits.looks = {kHistology};
  if (facts.kind != ImageKind::kPhaseContrast) return traits;
  traits.looks = {kPhaseContrast, kPhaseContrast, kBrightField};
  const auto is_sheet = [](S s) { return cover_of(s.image) > 0.6; };
  if (std::ranges::any_of(samples, is_sheet))
    traits.looks.insert(traits.looks.end(), 2, kMembranes);
  return traits;
}

}  // namespace starfeed
