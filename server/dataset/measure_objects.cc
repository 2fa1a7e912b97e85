#include "server/dataset/measure_objects.h"

#include <cmath>

namespace starfeed {
namespace {

constexpr size_t kImages = 16;
constexpr int kObjectsPerImage = 16;
constexpr int kFarthest = 96;  // From an object's pixel.

struct Moments {
  double count = 0;
  double sum = 0;
  double squares = 0;

  void add(double value) {
    count += 1;
    sum += value;
    squares += value * value;
  }
  double mean() const { return sum / count; }
  double variance() const { return std::max(squares / count - mean() * mean(), 0.0); }
};

struct Votes {
  int objects = 0;
  int bright = 0;
  int dark = 0;
  int coloured = 0;
};

// Compares an object with the background around it, in one plane.
void vote(const SourceImage& image, int32_t code, Votes& votes) {
  const ObjectPlace& place = image.places[code];
  Box box = Box::at(place.pixel, {1, 1, 1});
  for (const int axis : {kY, kX}) {
    const int margin = 2 + place.box.shape()[axis] / 4;
    box.lo[axis] = std::max({place.box.lo[axis] - margin, place.pixel[axis] - kFarthest, 0});
    box.hi[axis] = std::min(
        {place.box.hi[axis] + margin, place.pixel[axis] + kFarthest, image.mask.shape[axis]});
  }
  const Region part = image.region(box);
  std::vector<Moments> inside(image.channels());
  std::vector<Moments> around(image.channels());
  bool is_coloured = false;
  std::visit(
      [&](const auto* stored) {
        for_each_pixel(box, [&](const Vec3& at) {
          const int32_t label = part.label_at(at);
          if (label != 0 && label != code) return;
          const auto* values = stored + part.index_of(at) * image.channels();
          for (int c = 0; c < image.channels(); ++c) {
            (label == 0 ? around : inside)[c].add(values[c]);
            is_coloured = is_coloured || values[c] != values[0];
          }
        });
      },
      part.view.pixels);
  if (around[0].count == 0) return;
  double brightest = -HUGE_VAL;
  double overall = 0;
  for (size_t c = 0; c < inside.size(); ++c) {
    const double spread = std::sqrt((inside[c].variance() + around[c].variance()) / 2);
    const double contrast = (inside[c].mean() - around[c].mean()) / std::max(spread, 1e-30);
    brightest = std::max(brightest, contrast);
    overall += std::clamp(contrast, -10.0, 10.0) / static_cast<double>(inside.size());
  }
  ++votes.objects;
  votes.bright += brightest > 1 ? 1 : 0;
  votes.dark += overall < -0.3 ? 1 : 0;
  votes.coloured += is_coloured && image.channels() == 3 ? 1 : 0;
}

// By how some objects stand out from their surroundings. Fluorescence, if there is nothing to go
// by.
ImageKind find_image_kind(std::span<const SourceImage> images) {
  std::vector<const SourceImage*> labelled;
  for (const SourceImage& image : images) {
    if (image.mask.object_count() > 0) labelled.push_back(&image);
  }
  Votes votes;
  for (size_t i = 0; i < labelled.size(); i += ceil_div(labelled.size(), kImages)) {
    const int32_t count = labelled[i]->mask.object_count();
    for (int32_t code = 1; code <= count; code += ceil_div(count, kObjectsPerImage))
      vote(*labelled[i], code, votes);
  }
  if (2 * votes.bright >= votes.objects) return ImageKind::kFluorescence;
  return 2 * std::min(votes.dark, votes.coloured) > votes.objects ? ImageKind::kHistology
                                                                  : ImageKind::kPhaseContrast;
}

std::optional<Anisotropy> anisotropy_of(std::optional<Extents> extents) {
  if (!extents) return std::nullopt;
  const double longest = *std::max_element(extents->begin(), extents->end());
  for (double& extent : *extents) extent = longest / extent;
  return extents;
}

// The median over the volumes that state a voxel size.
std::optional<Anisotropy> stated_anisotropy(const std::vector<SourceImage>& images,
                                            const std::optional<Anisotropy>& measured) {
  std::vector<Extents> ratios;
  for (const SourceImage& image : images) {
    const double finest = std::ranges::min(image.voxel_size);
    if (finest <= 0) continue;
    // ImageJ gives a spacing of 1 to a stack that was calibrated in Y and X alone.
    if (measured && image.voxel_size[kZ] == 1) {
      const double apart = (*measured)[kZ] / (*measured)[kX] * image.voxel_size[kX];
      if (std::max(apart, 1 / apart) > 2) continue;
    }
    for (double& size : ratios.emplace_back(image.voxel_size))
      size = std::min(std::round(100 * size / finest) / 100, 1e4);
  }
  if (ratios.empty()) return std::nullopt;
  std::ranges::sort(ratios);
  return ratios[ratios.size() / 2];
}

}  // namespace

// As in StarDist's examples, the extents are the median of the images' medians.
void measure_objects(Dataset& data) {
  std::vector<Extents> per_image;
  for (SourceImage& image : data.train) {
    if (const auto extents = image.median_extents())
      image.diameter = diameter_of(per_image.emplace_back(*extents));
  }
  data.median_extents = median_of(std::move(per_image));
  data.facts.anisotropy = anisotropy_of(data.median_extents);
  if (data.facts.dimensions == 3)
    data.facts.stated_anisotropy = stated_anisotropy(data.train, data.facts.anisotropy);
  data.facts.kind = find_image_kind(data.train);
  for (SourceImage& image : data.train) {
    if (image.diameter == 0 && data.median_extents)
      image.diameter = diameter_of(*data.median_extents);
  }
}

}  // namespace starfeed
