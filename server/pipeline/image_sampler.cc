#include "server/pipeline/image_sampler.h"

#include <algorithm>

#include "server/common/errors.h"

namespace starfeed {

ImageSampler::ImageSampler(std::span<const SourceImage> images, const Sampling& sampling)
    : images_(images), class_balance_(sampling.class_balance) {
  if (sampling.images != Sampling::Images::kUniform) {
    uint64_t total = 0;
    for (const SourceImage& image : images) {
      total += sampling.images == Sampling::Images::kByArea ? volume(image.mask.shape)
                                                            : image.mask.object_count();
      totals_.push_back(total);
    }
    if (total == 0) {
      throw ConfigError(
          "sampling.images is by_objects, but the masks have no object: use uniform.");
    }
  }
  if (class_balance_ == 0) return;
  by_class_.resize(kMostClasses);
  for (const SourceImage& image : images) {
    for (int32_t code = 1; code < std::ssize(image.classes.by_code); ++code) {
      const int32_t own = image.classes.by_code[code];
      if (own > 0) by_class_[own - 1].push_back({&image, code});
    }
  }
  std::erase_if(by_class_, [](const auto& objects) { return objects.empty(); });
  if (by_class_.empty()) {
    throw ConfigError(
        "sampling.class_balance is set, but no training object has a class from 1 "
        "on: remove the key, or check data.classes.");
  }
}

ImageSampler::Choice ImageSampler::choose(uint64_t seed, Split split, uint64_t sample) const {
  Random random(seed, split, sample, Random::kImage);
  if (random.chance(class_balance_)) {
    const std::vector<Choice>& objects = by_class_[random.below(by_class_.size())];
    return objects[random.below(objects.size())];
  }
  if (!totals_.empty()) {
    const auto drawn =
        std::upper_bound(totals_.begin(), totals_.end(), random.below(totals_.back()));
    return {&images_[drawn - totals_.begin()]};
  }
  const uint64_t count = images_.size();
  return {&images_[permuted(sample % count, count,
                            Random(seed, split, sample / count, Random::kOrder))]};
}

}  // namespace starfeed
