#include "server/pipeline/pipeline.h"

#include "kernels/half.h"
#include "server/common/errors.h"
#include "server/data/record_budget.h"
#include "server/pipeline/class_targets.h"
#include "server/pipeline/draw.h"
#include "server/pipeline/fingerprint.h"

namespace starfeed {
namespace {

constexpr uint64_t kTrainingSamples = uint64_t{1} << 63;

Recipe for_split(Recipe recipe, const Dataset& data, Split split) {
  if (split == Split::kTrain) return recipe;
  recipe.augment.clear();
  recipe.sampling = {};
  if (recipe.validation_patches == 0) recipe.validation_patches = std::ssize(data.validation);
  return recipe;
}

void check_values(const std::vector<SourceImage>& images, const Recipe& recipe) {
  const bool changes_values = !recipe.augment.empty() && !recipe.augment.back().is_geometric();
  for (const SourceImage& image : images) {
    if (recipe.dtype == Dtype::kFloat16 && image.pixels.largest > kLargestHalf) {
      throw ConfigError(
          "dtype float16 ends at {:g}, but {} reaches {:g}: use float32, or scale the "
          "images down with data.normalize.",
          kLargestHalf, image.name, image.pixels.largest);
    }
    if (changes_values && image.pixels.largest > kLargestValue) {
      throw ConfigError(
          "the intensity steps in augment take values up to {:g}, but {} reaches {:g}: "
          "scale the images down with data.normalize.",
          kLargestValue, image.name, image.pixels.largest);
    }
  }
}

// What a patch reads of an image in the cache.
double excerpt_bytes(const SourceImage& image, const Geometry& geometry, const Vec3& patch) {
  if (!image.store) return 0;
  return static_cast<double>(volume(geometry.footprint(patch, image.mask.shape).shape()) *
                             (image.pixel_bytes() + image.code_bytes()));
}

[[noreturn]] void refuse_excerpt(const SourceImage& image, double bytes, const MemoryGate& room) {
  throw ConfigError(
      "a patch reads {} of {} from the cache, but memory_limit leaves {} for that: raise "
      "memory_limit to {}, or use a smaller patch_size or a larger scale factor.",
      format_bytes(bytes), image.name, format_bytes(room.bytes()), memory_limit_for(bytes));
}

}  // namespace

Pipeline::Pipeline(const Dataset& data, Backend& backend, Recipe recipe, Split split,
                   LabelsFrom labels_from)
    : data_(data),
      recipe_(for_split(std::move(recipe), data, split)),
      split_(split),
      labels_from_(labels_from),
      sample_count_(split == Split::kTrain ? kTrainingSamples : recipe_.validation_patches),
      spec_(recipe_.target_spec()),
      table_(spec_),
      fingerprint_(stream_fingerprint(data, backend, recipe_, split, spec_.rays)),
      images_(data.images_of(split), recipe_.sampling, split),
      renderer_(backend.make_renderer(spec_, table_)) {
  if (takes_labels()) return;
  check_values(data.images_of(split), recipe_);
  if (data.excerpts) check_excerpts();
  if (recipe_.class_count == 0) return;
  // Both, so that a bad validation class does not wait for the end of the first epoch.
  check_classes(data.train, recipe_.class_count);
  check_classes(data.validation, recipe_.class_count);
}

// By trial, so that the refusal comes now and not hours into the training.
void Pipeline::check_excerpts() const {
  const std::vector<SourceImage>& images = data_.images_of(split_);
  const SourceImage& image = *std::max_element(
      images.begin(), images.end(), [](const SourceImage& a, const SourceImage& b) {
        return (a.store ? a.bytes() : 0) < (b.store ? b.bytes() : 0);
      });
  if (static_cast<double>(image.bytes()) <= data_.excerpts->bytes()) return;
  constexpr uint64_t kTrials = 256;
  double most = 0;
  for (uint64_t sample = 0; sample < kTrials; ++sample) {
    Geometry geometry = draw_warp(sample);
    const Vec3 window = geometry.window_shape(recipe_.patch);
    for (int axis = 0; axis < 3; ++axis)
      geometry.origin[axis] = (image.mask.shape[axis] - window[axis]) / 2;
    most = std::max(most, excerpt_bytes(image, geometry, recipe_.patch));
  }
  if (most > data_.excerpts->bytes()) refuse_excerpt(image, most, *data_.excerpts);
}

std::vector<std::string> Pipeline::warnings() const {
  const std::vector<Step> steps = possible_steps(recipe_.augment);
  const bool stains = std::any_of(steps.begin(), steps.end(), [](const Step& step) {
    return std::holds_alternative<StainStep>(step.kind);
  });
  if (!stains || takes_labels()) return {};
  if (!data_.is_normalised_by_percentiles && data_.largest_value() <= 1.05) return {};
  return {fmt::format(
      "the stain step takes 1 for white and 0 for black, but {}, so its colours are wrong: set "
      "data.normalize: {{divide_by: 255}}, or to the value that is white in your images",
      data_.is_normalised_by_percentiles
          ? "the images are normalised by percentiles"
          : fmt::format("the images reach {:g}", data_.largest_value()))};
}

std::optional<uint64_t> Pipeline::batch_count() const {
  if (split_ == Split::kTrain) return std::nullopt;
  return ceil_div<uint64_t>(sample_count_, recipe_.batch_size);
}

size_t Pipeline::size_of(uint64_t index) const {
  const uint64_t size = recipe_.batch_size;
  if (index >= ceil_div(sample_count_, size)) {
    throw ConfigError("there is no batch {}: use an index below {}.", index,
                      ceil_div(sample_count_, size));
  }
  return std::min(size, sample_count_ - index * size);
}

BatchPlan Pipeline::plan(uint64_t index, size_t first, size_t most) {
  BatchPlan plan;
  plan.first = first;
  for (size_t i = first, end = std::min(size_of(index), first + most); i < end; ++i) {
    const uint64_t sample = index * recipe_.batch_size + i;
    const ImageSampler::Choice choice = images_.choose(recipe_.seed, split_, sample);
    plan.sources.push_back(choice.image);
    plan.samples.push_back(plan_sample(choice, sample));
  }
  return plan;
}

BatchPlan Pipeline::plan(uint64_t index, size_t first, std::span<const GivenLabels> labels) {
  BatchPlan plan;
  plan.first = first;
  for (uint64_t sample = index * recipe_.batch_size + first; const GivenLabels& own : labels) {
    const SourceImage& original = *images_.choose(recipe_.seed, split_, sample++).image;
    plan.given.push_back(std::make_shared<SourceImage>(source_of(own, recipe_, original)));
    plan.sources.push_back(plan.given.back().get());
    plan.samples.push_back({plan.given.back()->view(), {}, {}});
    plan.samples.back().source.cut_mark = recipe_.shape_completion ? kCutMark : 0;
  }
  return plan;
}

void Pipeline::render(const BatchPlan& plan, const RenderOptions& options, const SampleSink& sink) {
  const auto is_stored = [](const SourceImage* image) { return image->store != nullptr; };
  if (std::none_of(plan.sources.begin(), plan.sources.end(), is_stored))
    return renderer_->render(plan.samples, options, sink);
  // A few samples at a time, so that the excerpts of a large batch do not fill the memory.
  constexpr double kBytesAtOnce = 16 << 20;
  for (size_t done = 0; done < plan.samples.size();) {
    size_t end = done;
    double bytes = 0;
    for (; end < plan.samples.size(); ++end) {
      const double own = excerpt_bytes(*plan.sources[end], plan.samples[end].geometry, spec_.patch);
      // A rare draw that is a little larger than the trials' is let through, alone.
      if (own > 2 * data_.excerpts->bytes())
        refuse_excerpt(*plan.sources[end], own, *data_.excerpts);
      if (end > done && bytes + own > kBytesAtOnce) break;
      bytes += own;
    }
    const std::shared_ptr<void> room = data_.excerpts->enter(bytes);
    StageTimer timer(options.times);
    std::vector<SamplePlan> samples;
    for (size_t i = done; i < end; ++i) {
      const SourceImage& image = *plan.sources[i];
      SamplePlan& sample = samples.emplace_back(plan.samples[i]);
      const Box box = sample.geometry.footprint(spec_.patch, image.mask.shape);
      const Excerpt part = image.excerpt(box);
      sample.source = part.view;
      sample.source.cut_mark = plan.samples[i].source.cut_mark;
      for (int axis = 0; axis < 3; ++axis) sample.geometry.origin[axis] -= part.origin[axis];
    }
    timer.lap(Stage::kWindow);
    renderer_->render(samples, options, [&](size_t slot, const RenderedSample& sample) {
      sink(done + slot, sample);
    });
    done += samples.size();
  }
}

Geometry Pipeline::draw_warp(uint64_t sample) const {
  Geometry geometry;
  geometry.border = recipe_.border;
  for (uint32_t i = 0; i < recipe_.augment.size() && recipe_.augment[i].is_geometric(); ++i) {
    Dice dice{Random(recipe_.seed, split_, sample, Random::kFirstStep + i), recipe_, data_.psfs};
    draw_geometry(recipe_.augment[i], dice, geometry);
  }
  return geometry;
}

SamplePlan Pipeline::plan_sample(const ImageSampler::Choice& choice, uint64_t sample) {
  const SourceImage& image = *choice.image;
  SamplePlan plan{image.view(), draw_warp(sample), {}};
  plan.source.cut_mark = recipe_.shape_completion ? kCutMark : 0;
  for (uint32_t i = 0; i < recipe_.augment.size(); ++i) {
    if (recipe_.augment[i].is_geometric()) continue;
    Dice dice{Random(recipe_.seed, split_, sample, Random::kFirstStep + i), recipe_, data_.psfs};
    draw_intensity(recipe_.augment[i], dice, plan);
  }
  // After the steps, because a quarter turn changes the window's shape.
  const Vec3 window = plan.geometry.window_shape(recipe_.patch);
  Random random(recipe_.seed, split_, sample, Random::kWindow);
  if (choice.object != 0) {
    const int crop = recipe_.window_margin;
    plan.geometry.origin = WindowSampler::on_object(image, image.places[choice.object], window,
                                                    {0, crop, crop}, random);
  } else if (random.chance(recipe_.foreground_prob)) {
    plan.geometry.origin = windows_.on_foreground(image, window, random);
  } else {
    plan.geometry.origin = WindowSampler::anywhere(image, window, random);
  }
  return plan;
}

}  // namespace starfeed
