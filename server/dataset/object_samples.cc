#include "server/dataset/object_samples.h"

#include <array>

namespace starfeed {
namespace {

constexpr size_t kImages = 16;
constexpr int kObjectsPerImage = 16;
constexpr int kFarthest = 96;  // From an object's pixel.

Box surroundings_of(const SourceImage& image, const ObjectPlace& place) {
  Box box = Box::at(place.pixel, {1, 1, 1});
  for (const int axis : {kY, kX}) {
    const int margin = 2 + place.box.shape()[axis] / 4;
    box.lo[axis] = std::max({place.box.lo[axis] - margin, place.pixel[axis] - kFarthest, 0});
    box.hi[axis] = std::min(
        {place.box.hi[axis] + margin, place.pixel[axis] + kFarthest, image.mask.shape[axis]});
  }
  return box;
}

// Of the ellipse with the same second moments. `places` are the pixels' Y, X and their sum.
double elongation_of(const std::array<Moments, 3>& places) {
  constexpr double kOfOnePixel = 1.0 / 12;
  const double y = places[0].variance();
  const double x = places[1].variance();
  const double apart = std::hypot(y - x, places[2].variance() - y - x);
  return std::sqrt((y + x + apart + 2 * kOfOnePixel) / (y + x - apart + 2 * kOfOnePixel));
}

SampledObject sample_object(const SourceImage& image, int32_t code) {
  const Box box = surroundings_of(image, image.places[code]);
  const Region part = image.region(box);
  const ptrdiff_t channels = image.channels();
  SampledObject object{std::vector<SampledChannel>(channels)};
  std::array<Moments, 3> places;
  std::visit(
      [&](const auto* stored) {
        for_each_pixel(box, [&](const Vec3& at) {
          const int32_t label = part.label_at(at);
          const int y = at[kY] - box.lo[kY];
          const int x = at[kX] - box.lo[kX];
          for (int i = 0; i < 3 && label == code; ++i) places[i].add(std::array{y, x, y + x}[i]);
          const auto* values = stored + part.index_of(at) * channels;
          for (int c = 0; c < channels; ++c) {
            SampledChannel& channel = object.channels[c];
            const double value = values[c];
            channel.least = std::min(channel.least, value);
            channel.most = std::max(channel.most, value);
            if (label != 0 && label != code) continue;
            (label == 0 ? channel.around : channel.inside).add(value);
            if (x >= 2)
              channel.bends.add(
                  std::abs(value - 2.0 * values[c - channels] + values[c - 2 * channels]));
            object.is_coloured = object.is_coloured || values[c] != values[0];
          }
        });
      },
      part.view.pixels);
  object.elongation = elongation_of(places);
  return object;
}

}  // namespace

std::vector<SampledImage> sample_objects(std::span<const SourceImage> images,
                                         std::optional<int> source) {
  std::vector<const SourceImage*> labelled;
  for (const SourceImage& image : images) {
    if (image.mask.object_count() > 0 && image.source == source.value_or(image.source))
      labelled.push_back(&image);
  }
  std::vector<SampledImage> samples;
  for (size_t i = 0; i < labelled.size(); i += ceil_div(labelled.size(), kImages)) {
    samples.push_back({*labelled[i], {}});
    const int32_t count = labelled[i]->mask.object_count();
    for (int32_t code = 1; code <= count; code += ceil_div(count, kObjectsPerImage))
      samples.back().objects.push_back(sample_object(*labelled[i], code));
  }
  return samples;
}

}  // namespace starfeed
