#include "server/pipeline/pipeline.h"

#include <xxhash.h>

#include "kernels/half.h"
#include "server/common/errors.h"
#include "server/pipeline/draw.h"

namespace starfeed {
namespace {

constexpr uint64_t kTrainingSamples = uint64_t{1} << 63;

void check_fits_float16(const std::vector<SourceImage>& images) {
  for (const SourceImage& image : images) {
    if (image.pixels.largest <= kLargestHalf) continue;
    throw ConfigError(
        "dtype float16 ends at {:g}, but {} reaches {:g}: use float32, or scale the "
        "images down with data.normalize.",
        kLargestHalf, image.name, image.pixels.largest);
  }
}

std::string make_fingerprint(const std::vector<SourceImage>& images, const Backend& backend,
                             const Recipe& recipe, Split split, const std::vector<Ray>& rays) {
  // The rays come from the C library's sine, which may differ between hosts in the last bit.
  std::string text =
      fmt::format("{} {} {} {} {}", kArithmeticVersion, backend.identity(), recipe_json(recipe),
                  static_cast<int>(split), XXH3_64bits(rays.data(), rays.size() * sizeof(Ray)));
  for (const SourceImage& image : images) text += fmt::format(" {}", image.hash);
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace

Pipeline::Pipeline(const Dataset& data, Backend& backend, Recipe recipe, Split split)
    : images_(split == Split::kTrain ? data.train : data.validation),
      channels_(data.channels),
      recipe_(std::move(recipe)),
      split_(split),
      sample_count_(kTrainingSamples),
      spec_(recipe_.target_spec()),
      table_(spec_),
      renderer_(backend.make_renderer(spec_, table_)) {
  if (images_.empty()) {
    throw ConfigError(
        "there is no validation data: set data.validation in the daemon's config, "
        "e.g. to 0.15.");
  }
  if (recipe_.dtype == Dtype::kFloat16) check_fits_float16(images_);
  if (split == Split::kValidation) {
    recipe_.augment.clear();
    if (recipe_.validation_patches == 0) recipe_.validation_patches = std::ssize(images_);
    sample_count_ = recipe_.validation_patches;
  }
  fingerprint_ = make_fingerprint(images_, backend, recipe_, split, spec_.rays);
}

std::optional<uint64_t> Pipeline::batch_count() const {
  if (split_ == Split::kTrain) return std::nullopt;
  return ceil_div<uint64_t>(sample_count_, recipe_.batch_size);
}

BatchPlan Pipeline::plan(uint64_t index) {
  const uint64_t size = recipe_.batch_size;
  if (index >= ceil_div(sample_count_, size)) {
    throw ConfigError("there is no batch {}: use an index below {}.", index,
                      ceil_div(sample_count_, size));
  }
  BatchPlan plan;
  const uint64_t end = std::min((index + 1) * size, sample_count_);
  for (uint64_t sample = index * size; sample < end; ++sample) {
    plan.sources.push_back(&image_for(sample));
    plan.samples.push_back(plan_sample(*plan.sources.back(), sample));
  }
  return plan;
}

const SourceImage& Pipeline::image_for(uint64_t sample) const {
  const uint64_t count = images_.size();
  const Random order(recipe_.seed, split_, sample / count, Random::kOrder);
  return images_[permuted(sample % count, count, order)];
}

SamplePlan Pipeline::plan_sample(const SourceImage& image, uint64_t sample) {
  SamplePlan plan{image.view(), {}, {}};
  plan.geometry.border = recipe_.border;
  for (uint32_t i = 0; i < recipe_.augment.size(); ++i) {
    Random random(recipe_.seed, split_, sample, Random::kFirstStep + i);
    draw_step(recipe_.augment[i], random, plan);
  }
  // After the steps, because a quarter turn changes the window's shape.
  const Vec3 window = plan.geometry.window_shape(recipe_.patch);
  Random random(recipe_.seed, split_, sample, Random::kWindow);
  plan.geometry.origin = random.chance(recipe_.foreground_prob)
                             ? windows_.on_foreground(image, window, random)
                             : WindowSampler::anywhere(image, window, random);
  return plan;
}

}  // namespace starfeed
