#include "server/pipeline/pipeline.h"

#include "kernels/cpu/render.h"
#include "server/augment/folds.h"
#include "server/augment/reflected_objects.h"
#include "server/augment/sample_steps.h"
#include "server/common/errors.h"
#include "server/config/targets/targets.h"
#include "server/image/holes.h"
#include "server/pipeline/cached_regions.h"
#include "server/pipeline/fingerprint.h"
#include "server/pipeline/split_recipe.h"
#include "server/pipeline/warped_window.h"
#include "server/synthetic/generated_sample.h"

namespace starfeed {
namespace {

constexpr uint64_t kTrainingSamples = uint64_t{1} << 63;

Recipe without_extras(Recipe recipe) {
  recipe.layers.clear();
  recipe.views.clear();
  return recipe;
}

}  // namespace

Pipeline::Pipeline(const Dataset& data, Backend& backend, Recipe recipe, Split split,
                   LabelsFrom labels_from)
    : data_(data),
      pool_(backend.pool()),
      recipe_(for_split(labels_from == LabelsFrom::kClient ? without_extras(std::move(recipe))
                                                           : std::move(recipe),
                        data, split)),
      split_(split),
      labels_from_(labels_from),
      sample_count_(is_held_out(split) ? recipe_.validation_patches : kTrainingSamples),
      targets_(make_targets(recipe_)),
      images_(data.images_of(split), recipe_, split),
      fingerprint_(stream_fingerprint(data, backend, recipe_, split, targets_)),
      maker_(backend, {recipe_.dimensions, recipe_.patch}, targets_),
      plain_maker_(backend, {recipe_.dimensions, recipe_.patch}, {}) {
  for (const auto& target : targets_) {
    if (target->needs_cut_marks()) cut_mark_ = kCutMark;
    if (target->fills_holes()) hole_mark_ = kHoleMark;
  }
  for (size_t i = 0; i < std::max<size_t>(data.facts.sources.size(), 1); ++i) {
    const ImageKind kind = data.facts.kind_of(static_cast<int>(i));
    if (recipe_.synthetic.share < 1 && may_apply<PasteObjectsStep>(recipe_.steps_of(i)))
      paste_sources_[static_cast<size_t>(kind)] = {data.train, recipe_, kind};
  }
  if (takes_labels()) return;
  check_recipe_fits(recipe_, targets_, data, split);
  if (data.regions) check_regions();
  has_remote_pixels_ = std::ranges::any_of(
      data.images_of(split), [](const SourceImage& image) { return image.pixels.is_remote; });
}

// By trial, so that the refusal comes now and not hours into the training.
void Pipeline::check_regions() const {
  const std::vector<SourceImage>& images = data_.images_of(split_);
  const SourceImage& image = *std::max_element(
      images.begin(), images.end(), [](const SourceImage& a, const SourceImage& b) {
        return (a.store ? a.bytes() : 0) < (b.store ? b.bytes() : 0);
      });
  if (!image.store || static_cast<double>(image.bytes()) <= data_.regions->bytes()) return;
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
  return takes_labels() ? std::vector<std::string>() : warnings_about(recipe_, data_, split_);
}

std::optional<uint64_t> Pipeline::batch_count() const {
  if (!is_held_out(split_)) return std::nullopt;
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
  plan.extras.resize(recipe_.layers.size() + recipe_.views.size());
  for (size_t i = first, end = std::min(size_of(index), first + most); i < end; ++i) {
    const uint64_t sample = index * recipe_.batch_size + i;
    auto [source, bare] = plan_sample(sample);
    const SourceImage* original = original_of(sample);
    const SourceImage& image = original != nullptr ? *original : *source;
    auto extra = plan.extras.begin();
    for (const size_t layer : recipe_.layers)
      extra++->add(image.layers[layer].get(), plan_layer(image, layer, *source, bare.geometry));
    // Each view has random numbers of its own.
    for (size_t first_step = 0; const View& view : recipe_.views)
      extra++->add(source,
                   with_intensity(view.steps, first_step += kMaxSteps, sample, image, bare));
    const std::vector<Step>& steps =
        original != nullptr ? recipe_.steps_of(image.source) : recipe_.augment;
    plan.add(source, with_intensity(steps, 0, sample, image, std::move(bare)));
  }
  return plan;
}

BatchPlan Pipeline::plan(uint64_t index, size_t first, std::span<const GivenLabels> labels) {
  BatchPlan plan;
  plan.first = first;
  for (uint64_t sample = index * recipe_.batch_size + first; const GivenLabels& given : labels) {
    const std::shared_ptr<SourceImage> source = source_for(given, sample++);
    plan.add(source.get(), {source->view(), {}, {}});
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

void Pipeline::fetch_ahead(uint64_t index) {
  for (size_t i = 0; i < size_of(index); ++i) {
    const uint64_t sample = index * recipe_.batch_size + i;
    const SourceImage* image = original_of(sample);
    if (image == nullptr || !image->pixels.is_remote) continue;
    Geometry geometry = sample_warp(sample, *image);
    sample_window(images_.choose(recipe_.seed, split_, sample), sample, geometry);
    const Box box = geometry.footprint(recipe_.patch, image->mask.shape);
    image->store->fetch_ahead(*image, box);
    for (const size_t number : recipe_.layers) {
      if (const SourceImage& layer = *image->layers[number]; layer.store)
        layer.store->fetch_ahead(layer, box);
    }
  }
}

void Pipeline::make(const BatchPlan& plan, const RenderOptions& options, const SampleSink& sink) {
  if (plan.extras.empty()) return make_samples(plan, maker_, data_, recipe_.patch, options, sink);
  std::vector<std::vector<Buffer<float>>> extras(plan.samples.size());  // By sample.
  for (const BatchPlan& extra : plan.extras) {
    make_samples(extra, plain_maker_, data_, recipe_.patch, {.times = options.times},
                 [&](size_t i, const Sample& sample) {
                   extras[i].emplace_back(sample.image.begin(), sample.image.end());
                 });
  }
  make_samples(plan, maker_, data_, recipe_.patch, options, [&](size_t i, Sample sample) {
    const std::vector<std::span<const float>> arrays(extras[i].begin(), extras[i].end());
    sample.extras = arrays;
    sink(i, sample);
  });
}

StepRandom Pipeline::random_for(size_t step, uint64_t sample, const SourceImage& image) const {
  return {Random(recipe_.seed, split_, sample, Random::kFirstStep + static_cast<uint32_t>(step)),
          recipe_, data_.psfs, image.diameter};
}

Geometry Pipeline::sample_warp(uint64_t sample, const SourceImage& image) const {
  Geometry geometry;
  geometry.border = recipe_.border;
  const std::vector<Step>& steps = recipe_.steps_of(image.source);
  for (size_t i = 0; i < steps.size(); ++i) {
    if (!steps[i].is_geometric()) continue;
    StepRandom rng = random_for(i, sample, image);
    sample_geometry(steps[i], rng, geometry);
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
                      paste_sources_[static_cast<size_t>(data_.facts.kind_of(image.source))]);
  const std::vector<Step>& steps = recipe_.steps_of(image.source);
  for (size_t i = 0; i < steps.size(); ++i) {
    if (!steps[i].changes_objects()) continue;
    StepRandom rng = random_for(i, sample, image);
    editor.apply(steps[i], rng);
  }
  const int64_t pasted = editor.pasted();
  const std::shared_ptr<SourceImage> edited = std::move(editor).finish();
  if (!edited) return {&image, 0};
  plan.source = edited->view();
  plan.source.owner = edited;
  for (int axis = 0; axis < 3; ++axis) geometry.origin[axis] -= box.lo[axis];
  return {edited.get(), pasted};
}

SamplePlan Pipeline::with_intensity(const std::vector<Step>& steps, size_t first_step,
                                    uint64_t sample, const SourceImage& image,
                                    SamplePlan plan) const {
  for (size_t i = 0; i < steps.size(); ++i) {
    if (!steps[i].is_intensity()) continue;
    StepRandom rng = random_for(first_step + i, sample, image);
    sample_intensity(steps[i], rng, plan);
  }
  return plan;
}

SamplePlan Pipeline::plan_layer(const SourceImage& image, size_t layer, const SourceImage& edited,
                                Geometry geometry) const {
  for (int axis = 0; axis < 3; ++axis)
    geometry.origin[axis] += edited.origin[axis] - image.origin[axis];
  if (geometry.warp) geometry.warp->is_nearest = data_.facts.layers[layer].is_nearest;
  return {image.layers[layer]->view(), std::move(geometry), {}};
}

const SourceImage* Pipeline::original_of(uint64_t sample) const {
  if (Random(recipe_.seed, split_, sample, Random::kIsGenerated).chance(recipe_.synthetic.share))
    return nullptr;
  return images_.choose(recipe_.seed, split_, sample).image;
}

std::pair<const SourceImage*, SamplePlan> Pipeline::plan_sample(uint64_t sample) {
  if (original_of(sample) == nullptr) {
    GeneratedSample generated = generate_sample(recipe_, split_, sample);
    return {generated.source.get(), std::move(generated.plan)};
  }
  const ImageSampler::Choice choice = images_.choose(recipe_.seed, split_, sample);
  const SourceImage& image = *choice.image;
  SamplePlan plan{image.view(), sample_warp(sample, image), {}};
  // After the steps, because a quarter turn changes the window's shape.
  sample_window(choice, sample, plan.geometry);
  const bool edits = std::ranges::any_of(recipe_.steps_of(image.source), &Step::changes_objects);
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
