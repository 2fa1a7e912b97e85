#include "server/pipeline/image_sampler.h"

#include <algorithm>
#include <map>

#include "server/common/errors.h"

namespace starfeed {

namespace {

std::vector<double> running_weights(std::span<const SourceImage> images, Sampling::Images rule,
                                    bool by_source) {
  const auto size_of = [&](const SourceImage& image) {
    if (rule == Sampling::Images::kUniform) return 1.0;
    return static_cast<double>(rule == Sampling::Images::kByArea ? volume(image.mask.shape)
                                                                 : image.mask.object_count());
  };
  std::map<int, double> source_sizes;
  for (const SourceImage& image : images) source_sizes[image.weight_group] += size_of(image);
  std::vector<double> totals;
  double total = 0;
  for (const SourceImage& image : images) {
    const double size = size_of(image);
    total += by_source && size > 0
                 ? image.weight.value_or(1) * size / source_sizes[image.weight_group]
                 : size;
    totals.push_back(total);
  }
  if (total == 0) {
    throw ConfigError("sampling.images is by_objects, but the masks have no object: use uniform.");
  }
  return totals;
}

}  // namespace

ImageSampler::ImageSampler(std::span<const SourceImage> images, const Recipe& recipe, Split split)
    : images_(images), class_balance_(recipe.sampling.class_balance) {
  if (images.empty()) return;  // All samples are generated.
  const Sampling& sampling = recipe.sampling;
  const bool by_source = !is_held_out(split) &&
                         std::any_of(images.begin(), images.end(), [](const SourceImage& image) {
                           return image.weight.has_value();
                         });
  if (by_source || sampling.images != Sampling::Images::kUniform)
    totals_ = running_weights(images, sampling.images, by_source);
  if (class_balance_ > 0) balance_.emplace(images, recipe);
}

ImageSampler::Choice ImageSampler::choose(uint64_t seed, Split split, uint64_t sample) const {
  Random random(seed, split, sample, Random::kImage);
  if (random.chance(class_balance_)) return balance_->choose(random);
  if (!totals_.empty()) {
    const auto picked =
        std::upper_bound(totals_.begin(), totals_.end() - 1, random.uniform(0, totals_.back()));
    return {&images_[picked - totals_.begin()]};
  }
  const uint64_t count = images_.size();
  return {&images_[permuted(sample % count, count,
                            Random(seed, split, sample / count, Random::kOrder))]};
}

}  // namespace starfeed
