#include "server/pipeline/pipeline.h"

#include "kernels/base/half.h"
#include "kernels/cpu/render.h"
#include "server/augment/folds.h"
#include "server/augment/reflected_objects.h"
#include "server/augment/sample_steps.h"
#include "server/common/errors.h"
#include "server/config/targets/targets.h"
#include "server/image/holes.h"
#include "server/loading/metadata_budget.h"
#include "server/pipeline/fingerprint.h"
#include "server/pipeline/warped_window.h"
#include "server/synthetic/generated_sample.h"

namespace starfeed {
namespace {

constexpr uint64_t kTrainingSamples = uint64_t{1} << 63;

Recipe for_split(Recipe recipe, const Dataset& data, Split split) {
  if (split == Split::kTrain) return recipe;
  recipe.augment.clear();
  recipe.sampling = {};
  recipe.synthetic = {};
  if (recipe.validation_patches == 0) recipe.validation_patches = std::ssize(data.images_of(split));
  return recipe;
}

void check_values(const std::vector<SourceImage>& images, const Recipe& recipe) {
  const bool changes_values =
      !std::all_of(recipe.augment.begin(), recipe.augment.end(), std::mem_fn(&Step::is_geometric));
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

template <class Kind>
bool may_apply(const Recipe& recipe) {
  const std::vector<Step> steps = possible_steps(recipe.augment);
  return std::any_of(steps.begin(), steps.end(),
                     [](const Step& step) { return std::holds_alternative<Kind>(step.kind); });
}

// What a patch reads of an image in the cache.
double region_bytes(const SourceImage& image, const Geometry& geometry, const Vec3& patch) {
  if (!image.store) return 0;
  return static_cast<double>(volume(geometry.footprint(patch, image.mask.shape).shape()) *
                             (image.pixel_bytes() + image.code_bytes()));
}

// Reads what the patch shows, if the image is in the cache. The result does not own the image.
SamplePlan with_region(SamplePlan sample, const SourceImage& image, const Vec3& patch) {
  const Region part = image.region(sample.geometry.footprint(patch, image.mask.shape));
  SourceView& view = sample.source;
  std::tie(view.shape, view.pixels, view.labels, view.key, view.owner) =
      std::tie(part.view.shape, part.view.pixels, part.view.labels, part.view.key, part.view.owner);
  for (int axis = 0; axis < 3; ++axis) sample.geometry.origin[axis] -= part.origin[axis];
  return sample;
}

[[noreturn]] void refuse_region(const SourceImage& image, double bytes,
                                const MemorySemaphore& room) {
  throw ConfigError(
      "a patch reads {} of {} from the cache, but memory_limit leaves {} for that: raise "
      "memory_limit to {}, or use a smaller patch_size or a larger scale factor.",
      format_bytes(bytes), image.name, format_bytes(room.bytes()), memory_limit_for(bytes));
}

}  // namespace

Pipeline::Pipeline(const Dataset& data, Backend& backend, Recipe recipe, Split split,
                   LabelsFrom labels_from)
    : data_(data),
      pool_(backend.pool()),
      recipe_(for_split(std::move(recipe), data, split)),
      split_(split),
      labels_from_(labels_from),
      sample_count_(split == Split::kTrain ? kTrainingSamples : recipe_.validation_patches),
      targets_(make_targets(recipe_)),
      images_(data.images_of(split), recipe_, split),
      fingerprint_(stream_fingerprint(data, backend, recipe_, split, targets_)),
      maker_(backend, {recipe_.dimensions, recipe_.patch}, targets_) {
  for (const auto& target : targets_) {
    if (target->needs_cut_marks()) cut_mark_ = kCutMark;
    if (target->fills_holes()) hole_mark_ = kHoleMark;
  }
  if (recipe_.synthetic.share < 1 && may_apply<PasteObjectsStep>(recipe_))
    paste_source_ = {data.train, recipe_};
  if (takes_labels()) return;
  check_values(data.images_of(split), recipe_);
  if (data.regions) check_regions();
  if (recipe_.class_count == 0) return;
  // Both, so that a bad validation class does not wait for the end of the first epoch.
  check_classes(data.train, recipe_.class_count);
  check_classes(data.validation, recipe_.class_count);
  if (split == Split::kTest) check_classes(data.test, recipe_.class_count);
}

// By trial, so that the refusal comes now and not hours into the training.
void Pipeline::check_regions() const {
  const std::vector<SourceImage>& images = data_.images_of(split_);
  const SourceImage& image = *std::max_element(
      images.begin(), images.end(), [](const SourceImage& a, const SourceImage& b) {
        return (a.store ? a.bytes() : 0) < (b.store ? b.bytes() : 0);
      });
  if (static_cast<double>(image.bytes()) <= data_.regions->bytes()) return;
  constexpr uint64_t kTrials = 256;
  double most = 0;
  for (uint64_t sample = 0; sample < kTrials; ++sample) {
    Geometry geometry = sample_warp(sample, image);
    const Vec3 window = geometry.window_shape(recipe_.patch);
    for (int axis = 0; axis < 3; ++axis)
      geometry.origin[axis] = (image.mask.shape[axis] - window[axis]) / 2;
    most = std::max(most, region_bytes(image, geometry, recipe_.patch));
  }
  if (most > data_.regions->bytes()) refuse_region(image, most, *data_.regions);
}

bool Pipeline::has_small_ids() const {
  return std::ranges::all_of(data_.images_of(split_), [](const SourceImage& image) {
    return std::ranges::max(image.mask.ids) < INT32_MAX - kMostNewIds;
  });
}

std::vector<std::string> Pipeline::warnings() const {
  if (!may_apply<StainStep>(recipe_) || takes_labels()) return {};
  if (data_.is_normalised_by_percentiles || data_.largest_value() <= 1.05) return {};
  return {fmt::format(
      "the stain step takes 1 for white and 0 for black, but the images reach {:g}, so its colours "
      "are wrong: set "
      "data.normalize: {{divide_by: 255}}, or to the value that is white in your images",
      data_.largest_value())};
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
    auto [source, sample] = plan_sample(index * recipe_.batch_size + i);
    plan.sources.push_back(source);
    plan.samples.push_back(std::move(sample));
  }
  return plan;
}

BatchPlan Pipeline::plan(uint64_t index, size_t first, std::span<const GivenLabels> labels) {
  BatchPlan plan;
  plan.first = first;
  for (uint64_t sample = index * recipe_.batch_size + first; const GivenLabels& given : labels) {
    const std::shared_ptr<SourceImage> source = source_for(given, sample++);
    plan.sources.push_back(source.get());
    plan.samples.push_back({source->view(), {}, {}});
    plan.samples.back().source.cut_mark = cut_mark_;
    plan.samples.back().source.hole_mark = hole_mark_;
    plan.samples.back().source.owner = source;
  }
  return plan;
}

std::shared_ptr<SourceImage> Pipeline::source_for(const GivenLabels& labels, uint64_t sample) {
  // Only the sample's plan knows its holes, and the classes of what it pastes and reflects.
  const bool needs_classes = recipe_.class_count > 0 && data_.facts.has_classes;
  const bool needs_plan = !labels.classes && (needs_classes || hole_mark_ != 0);
  const SourceImage* unedited = original_of(sample);
  const auto [original, plan] =
      needs_plan || unedited == nullptr ? plan_sample(sample) : std::pair(unedited, SamplePlan());
  auto source = std::make_shared<SourceImage>(
      source_of(labels, recipe_, *original, plan.source.reflections.get()));
  if (hole_mark_ == 0 || original->is_generated) return source;
  mark_holes(*source, recipe_.dimensions);
  const Vec3& patch = recipe_.patch;
  if (!needs_plan ||
      !(has_holes_in(*source, {{}, patch}) ||
        has_holes_in(*original, plan.geometry.footprint(patch, original->mask.shape))))
    return source;

  const double bytes = region_bytes(*original, plan.geometry, patch);
  if (bytes > 0 && bytes > 2 * data_.regions->bytes()) return source;  // It was never served.
  const std::shared_ptr<void> room = bytes > 0 ? data_.regions->acquire(bytes) : nullptr;
  const SamplePlan read = with_region(plan, *original, patch);
  Buffer<float> image(volume(patch) * original->channels());
  Buffer<int32_t> marked(volume(patch));
  cpu::read_window(read.source, read.geometry, patch, pool_, image, marked);
  const auto unchanged = source_if_unchanged(labels, recipe_, *original, read.source, marked);
  return unchanged ? unchanged : source;
}

void Pipeline::make(const BatchPlan& plan, const RenderOptions& options, const SampleSink& sink) {
  const auto is_stored = [](const SourceImage* image) { return image->store != nullptr; };
  if (std::none_of(plan.sources.begin(), plan.sources.end(), is_stored))
    return maker_.make(plan.samples, options, sink);
  // A few samples at a time, so that the regions of a large batch do not fill the memory.
  constexpr double kBytesAtOnce = 16 << 20;
  for (size_t done = 0; done < plan.samples.size();) {
    size_t end = done;
    double bytes = 0;
    for (; end < plan.samples.size(); ++end) {
      const double more =
          region_bytes(*plan.sources[end], plan.samples[end].geometry, recipe_.patch);
      // A rare sample that is a little larger than the trials' is let through, alone.
      if (more > 2 * data_.regions->bytes())
        refuse_region(*plan.sources[end], more, *data_.regions);
      if (end > done && bytes + more > kBytesAtOnce) break;
      bytes += more;
    }
    const std::shared_ptr<void> room = data_.regions->acquire(bytes);
    StageTimer timer(options.times);
    std::vector<SamplePlan> samples;
    for (size_t i = done; i < end; ++i) {
      const SamplePlan& sample = plan.samples[i];
      samples.push_back(sample.scene ? sample
                                     : with_region(sample, *plan.sources[i], recipe_.patch));
    }
    timer.lap(Stage::kWindow);
    RenderOptions part = options;
    if (!part.images.empty()) part.images = part.images.subspan(done);
    maker_.make(samples, part,
                [&](size_t slot, const Sample& sample) { sink(done + slot, sample); });
    done += samples.size();
  }
}

StepRandom Pipeline::random_for(size_t step, uint64_t sample, const SourceImage& image) const {
  return {Random(recipe_.seed, split_, sample, Random::kFirstStep + static_cast<uint32_t>(step)),
          recipe_, data_.psfs, image.diameter};
}

Geometry Pipeline::sample_warp(uint64_t sample, const SourceImage& image) const {
  Geometry geometry;
  geometry.border = recipe_.border;
  for (size_t i = 0; i < recipe_.augment.size(); ++i) {
    if (!recipe_.augment[i].is_geometric()) continue;
    StepRandom rng = random_for(i, sample, image);
    sample_geometry(recipe_.augment[i], rng, geometry);
  }
  if (geometry.warp) prevent_folds(recipe_.patch, *geometry.warp);
  add_low_pass(recipe_, geometry);
  return geometry;
}

std::pair<const SourceImage*, int64_t> Pipeline::edit_objects(const SourceImage& image,
                                                              uint64_t sample,
                                                              SamplePlan& plan) const {
  Geometry& geometry = plan.geometry;
  const Box box = geometry.footprint(recipe_.patch, image.mask.shape);
  ObjectEditor editor(image, box, Box::at(geometry.origin, geometry.window_shape(recipe_.patch)),
                      paste_source_);
  for (size_t i = 0; i < recipe_.augment.size(); ++i) {
    if (!recipe_.augment[i].changes_objects()) continue;
    StepRandom rng = random_for(i, sample, image);
    editor.apply(recipe_.augment[i], rng);
  }
  const int64_t pasted = editor.pasted();
  const std::shared_ptr<SourceImage> edited = std::move(editor).finish();
  if (!edited) return {&image, 0};
  plan.source = edited->view();
  plan.source.owner = edited;
  for (int axis = 0; axis < 3; ++axis) geometry.origin[axis] -= box.lo[axis];
  return {edited.get(), pasted};
}

void Pipeline::add_intensity(uint64_t sample, const SourceImage& image, SamplePlan& plan) const {
  for (size_t i = 0; i < recipe_.augment.size(); ++i) {
    if (!recipe_.augment[i].is_intensity()) continue;
    StepRandom rng = random_for(i, sample, image);
    sample_intensity(recipe_.augment[i], rng, plan);
  }
}

const SourceImage* Pipeline::original_of(uint64_t sample) const {
  if (Random(recipe_.seed, split_, sample, Random::kIsGenerated).chance(recipe_.synthetic.share))
    return nullptr;
  return images_.choose(recipe_.seed, split_, sample).image;
}

std::pair<const SourceImage*, SamplePlan> Pipeline::plan_sample(uint64_t sample) {
  if (original_of(sample) == nullptr) {
    GeneratedSample generated = generate_sample(recipe_, split_, sample);
    add_intensity(sample, *generated.source, generated.plan);
    return {generated.source.get(), std::move(generated.plan)};
  }
  const ImageSampler::Choice choice = images_.choose(recipe_.seed, split_, sample);
  const SourceImage& image = *choice.image;
  SamplePlan plan{image.view(), sample_warp(sample, image), {}};
  add_intensity(sample, image, plan);
  // After the steps, because a quarter turn changes the window's shape.
  sample_window(choice, sample, plan.geometry);
  const bool edits = std::any_of(recipe_.augment.begin(), recipe_.augment.end(),
                                 std::mem_fn(&Step::changes_objects));
  const auto [source, pasted] =
      edits ? edit_objects(image, sample, plan) : std::pair(&image, int64_t{0});
  plan.source.cut_mark = cut_mark_;
  plan.source.hole_mark = hole_mark_;
  if (const auto reflections = find_reflections(*source, plan.geometry, recipe_.patch)) {
    reflections->first_id = first_new_id(image.mask) + pasted;
    plan.source.classes = reflections->classes;
    plan.source.reflections = reflections;
  }
  return {source, std::move(plan)};
}

void Pipeline::sample_window(const ImageSampler::Choice& choice, uint64_t sample,
                             Geometry& geometry) {
  const SourceImage& image = *choice.image;
  const Vec3 window = geometry.window_shape(recipe_.patch);
  Random random = choice.placing.value_or(Random(recipe_.seed, split_, sample, Random::kWindow));
  const auto place = [&](const Subject& subject, const std::function<Vec3()>& sample_origin) {
    place_window(image, recipe_.patch, subject, sample_origin, random, geometry);
  };
  using enum Subject::Kind;
  if (choice.object != 0) {
    const Vec3 margin{0, recipe_.window_margin, recipe_.window_margin};
    return place({kObject, choice.object, margin}, [&] {
      return WindowSampler::on_object(image, image.places[choice.object], window, margin, random);
    });
  }
  const bool on_foreground =
      random.chance(recipe_.foreground_prob) && image.mask.object_count() > 0;
  if (recipe_.sampling.windows == Sampling::Windows::kByLabelled) {
    place({on_foreground ? kForeground : kLabelledPixel},
          [&] { return windows_.by_labelled(image, window, on_foreground, random); });
  } else if (on_foreground) {
    place({kForeground}, [&] { return windows_.on_foreground(image, window, random); });
  } else {
    geometry.origin = WindowSampler::anywhere(image, window, random);
  }
}

}  // namespace starfeed
