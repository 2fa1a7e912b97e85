#include "server/devices/conformance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/cpu/cpu_backend.h"
#include "server/common/errors.h"
#include "server/devices/generated_data.h"

namespace starfeed {
namespace {

// A device's division, root, logarithm and sine need not round as the CPU's do.
constexpr double kProbTolerance = 1e-6;
constexpr double kPlainTolerance = 1e-5;
// Sums are taken in another order too. Positions in a large patch then differ by up to 1e-4 pixels.
constexpr double kSmallPatchTolerance = 1e-4;
constexpr double kAnyPatchTolerance = 1e-3;

struct Outcome {
  std::vector<float> image;
  std::vector<int32_t> labels;
  std::vector<Span> foreground;
  std::vector<Span> ignored;
  std::vector<float> prob;
  std::vector<uint16_t> steps;  // Back ends may choose different widths.
  std::vector<float> dist_mask;
  std::vector<int32_t> class_labels;
};

std::vector<Outcome> render(Pipeline& pipeline, const BatchPlan& plan) {
  std::vector<Outcome> outcomes(plan.samples.size());
  pipeline.render(plan, {.with_labels = true}, [&](size_t slot, const RenderedSample& sample) {
    const PackedTargets& targets = sample.targets;
    Outcome& outcome =
        outcomes[slot] = {{sample.image.begin(), sample.image.end()},
                          {sample.labels.begin(), sample.labels.end()},
                          targets.foreground,
                          targets.ignored,
                          {targets.prob.begin(), targets.prob.end()},
                          {},
                          {targets.dist_mask.begin(), targets.dist_mask.end()},
                          {targets.class_labels.begin(), targets.class_labels.end()}};
    for (size_t i = 0; i < targets.steps.size(); i += targets.step_bytes) {
      const int high = targets.step_bytes == 2 ? targets.steps[i + 1] : 0;
      outcome.steps.push_back(static_cast<uint16_t>(targets.steps[i] | high << 8));
    }
  });
  return outcomes;
}

// But for the `outliers` largest. Infinite for NaN. Precondition: equal sizes.
double relative_difference(const std::vector<float>& got, const std::vector<float>& expected,
                           size_t outliers = 0) {
  double largest = 1;
  std::vector<double> differences(outliers + 1, 0);
  for (size_t i = 0; i < expected.size(); ++i) {
    largest = std::max<double>(largest, std::abs(expected[i]));
    if (!std::isfinite(got[i])) return HUGE_VAL;
    if (got[i] != expected[i]) differences.push_back(std::abs(double{got[i]} - expected[i]));
  }
  const auto counted = differences.begin() + static_cast<ptrdiff_t>(outliers);
  std::nth_element(differences.begin(), counted, differences.end(), std::greater());
  return *counted / largest;
}

// Where the last bit of a displacement decides the nearest pixel, or that of a mean the count of
// photons, one pixel in so many may come out otherwise.
size_t allowed_ties(bool possible, size_t pixels, size_t one_in) {
  return possible ? 2 + pixels / one_in : 0;
}

class Comparison {
 public:
  Comparison(const Dataset& data, Backend& backend, ThreadPool& pool)
      : data_(data), backend_(backend), cpu_(cpu::make_backend(pool)) {}

  void check(const Recipe& recipe, uint64_t batches, double tolerance) {
    Pipeline tested(data_, backend_, recipe, Split::kTrain);
    Pipeline reference(data_, *cpu_, recipe, Split::kTrain);
    for (uint64_t index = 0; index < batches; ++index) {
      const BatchPlan plan = reference.plan(index);
      const std::vector<Outcome> got = render(tested, plan);
      const std::vector<Outcome> expected = render(reference, plan);
      for (size_t i = 0; i < got.size(); ++i)
        compare(plan.samples[i], got[i], expected[i], tolerance);
    }
  }

  const Deviation& worst() const { return worst_; }

 private:
  void require(bool same, std::string_view what) const {
    if (same) return;
    throw DeviceError(
        "data_gen_device: {} computes other {} than the CPU: update its driver, or "
        "choose another device.",
        backend_.identity(), what);
  }

  void compare(const SamplePlan& plan, const Outcome& got, const Outcome& expected,
               double tolerance) {
    const bool elastic = plan.geometry.warp && !plan.geometry.warp->displacements.empty();
    const bool counts =
        std::any_of(plan.intensity.begin(), plan.intensity.end(),
                    [](const auto& op) { return std::holds_alternative<ShotNoise>(op.kind); });
    const size_t other_labels =
        std::transform_reduce(got.labels.begin(), got.labels.end(), expected.labels.begin(),
                              size_t{0}, std::plus(), std::not_equal_to());
    require(other_labels <= allowed_ties(elastic, got.labels.size(), 1000), "labels");
    const bool jumps = counts || (elastic && plan.geometry.border == Border::kIgnore);
    const double image =
        relative_difference(got.image, expected.image, allowed_ties(jumps, got.image.size(), 100));
    require(image <= tolerance, "images");
    worst_.image = std::max(worst_.image, image);
    if (other_labels > 0) return;

    require(got.foreground == expected.foreground && got.ignored == expected.ignored, "masks");
    require(got.steps == expected.steps, "distances");
    require(got.class_labels == expected.class_labels, "classes");
    worst_.prob = std::max({worst_.prob, relative_difference(got.prob, expected.prob),
                            relative_difference(got.dist_mask, expected.dist_mask)});
    require(worst_.prob <= kProbTolerance, "probabilities");
  }

  const Dataset& data_;
  Backend& backend_;
  std::unique_ptr<Backend> cpu_;
  Deviation worst_;
};

struct Case {
  std::string_view name;
  GeneratedData data;
  std::string recipe;
  double tolerance = kPlainTolerance;
};

// Small, so that a simulator that checks every access can run them too.
std::vector<Case> cases() {
  const std::string plain_steps =
      "augment: [flip_rot90, {intensity: {p: 0.8}}, {noise: {sigma: [0.1, 1], p: 0.8}}]";
  return {
      {"2D, flips and noise",
       {{1, 150, 140}, 3, 1, Buffer<uint8_t>(), 200, {1, 4, 4}, true},
       "patch_size: [20, 26], grid: [2, 2], n_rays: 16, " + plain_steps},
      {"2D, tied rays, three channels",
       {{1, 40, 40}, 1, 3, Buffer<int16_t>(), 300, {1, 3, 3}, true},
       "patch_size: [11, 15], n_rays: 12, batch_size: 2, " + plain_steps},
      {"2D, mirrored border",
       {{1, 5, 9}, 1, 2, Buffer<float>(), 3, {1, 2, 2}, false},
       "patch_size: [16, 12], grid: [4, 1], n_rays: 7, batch_size: 2, augment: [flip_rot90]"},
      {"2D, ignored border",
       {{1, 5, 9}, 1, 1, Buffer<int8_t>(), 3, {1, 2, 2}, false},
       "patch_size: [8, 12], n_rays: 5, batch_size: 2, border: ignore, augment: [flip_rot90]"},
      {"2D, one object of over 255 steps",
       {{1, 2, 320}, 1, 1, Buffer<uint16_t>(), 1, {1, 900, 900}, false},
       "patch_size: [2, 320], grid: [2, 16], n_rays: 4, batch_size: 1"},
      {"2D, over 65535 objects",
       {{1, 260, 260}, 1, 1, Buffer<uint8_t>(), 0, {}, false},
       "patch_size: [8, 8], n_rays: 3, batch_size: 1"},
      {"3D, anisotropic",
       {{20, 36, 36}, 1, 1, Buffer<uint16_t>(), 70, {2, 4, 4}, true},
       "patch_size: [6, 12, 10], grid: [1, 2, 2], anisotropy: [2.3, 1, 1.1], n_rays: 24, "
       "batch_size: 2, " +
           plain_steps},
      {"3D, explicit rays, all turns",
       {{9, 9, 9}, 1, 2, Buffer<float>(), 5, {3, 3, 3}, false},
       "patch_size: [4, 6, 11], grid: [2, 1, 1], rays: [[0.5, -0.5, 1], [0, 2.5, 0.25], [-1, 0, "
       "0]], "
       "batch_size: 3, augment: [{flip_rot90: {axes: ZYX}}]"},
      {"3D, an object that fills the patch",
       {{5, 5, 5}, 1, 1, Buffer<uint8_t>(), 1, {99, 99, 99}, false},
       "patch_size: [3, 4, 5], anisotropy: [3, 1, 1], n_rays: 4, batch_size: 1"},
      {"2D, warps, classes and shape completion",
       {{1, 20, 140}, 2, 2, Buffer<uint8_t>(), 60, {1, 3, 3}, true},
       "patch_size: [16, 20], grid: [2, 4], n_rays: 6, batch_size: 2, n_classes: 1, "
       "shape_completion: true, completion_crop: 4, augment: [rotate, flip_rot90, scale, shear, "
       "translate]"},
      {"3D, warps, ignored border",
       {{18, 12, 34}, 1, 1, Buffer<int16_t>(), 20, {2, 3, 3}, false},
       "patch_size: [4, 8, 6], anisotropy: [2, 1, 1], n_rays: 4, batch_size: 2, n_classes: 1, "
       "border: ignore, "
       "augment: [{flip: {axes: ZYX}}, {rotate: {axes: ZYX}}, scale, translate]"},
      {"2D, pointwise steps",
       {{1, 20, 20}, 1, 3, Buffer<uint8_t>(), 9, {1, 3, 3}, false},
       "patch_size: [9, 10], grid: [1, 2], n_rays: 3, batch_size: 2, augment: [{poisson: {photons: "
       "[5, 50]}}, "
       "{gamma: {gamma: [1, 2], per_channel: true}}, illumination, {invert: {channels: [1]}}, "
       "{cutout: {size: [2, 4]}}, {drop_channels: {p: 0.5}}, clip]",
       kSmallPatchTolerance},
      {"3D, filters",
       {{8, 10, 10}, 1, 2, Buffer<float>(), 5, {2, 3, 3}, false},
       "patch_size: [5, 6, 8], grid: [1, 2, 8], n_rays: 4, batch_size: 2, augment: [{blur: {sigma: "
       "[0, 1], p: 0.7}}, "
       "depth_attenuation, {one_of: [sharpen, contrast]}, {contrast: {channels: [1]}}, "
       "low_resolution, drop_planes]",
       kSmallPatchTolerance},
      {"3D, elastic, by CLBlast",
       {{8, 10, 10}, 1, 1, Buffer<uint8_t>(), 5, {2, 3, 3}, false},
       "patch_size: [4, 6, 8], grid: [1, 2, 2], n_rays: 4, batch_size: 2, augment: [rotate, "
       "{elastic: {points: [2, 4], amount: 2, p: 0.7}}, {elastic: {points: 2, amount: 1, p: 0.7}}]",
       kSmallPatchTolerance},
      {"2D, elastic and colour, by CLBlast",
       {{1, 20, 20}, 1, 4, Buffer<uint8_t>(), 9, {1, 3, 3}, false},
       "patch_size: [6, 8], n_rays: 3, batch_size: 1, augment: [{elastic: {amount: 2}}, "
       "{intensity: {shift: 0.3}}, "
       "{stain: {channels: [3, 0, 1]}}, {hue_saturation: {channels: [0, 1, 2]}}]",
       kSmallPatchTolerance},
      {"2D, wide filters, by clFFT",
       {{1, 20, 20}, 1, 1, Buffer<uint8_t>(), 9, {1, 3, 3}, false},
       "patch_size: [4, 4], n_rays: 3, batch_size: 1, augment: [{sharpen: {sigma: {x: [1, 8.5]}}}, "
       "{defocus: {radius: 2}}]",
       kSmallPatchTolerance},
      {"3D, point-spread function, by clFFT",
       {{8, 10, 10}, 1, 1, Buffer<uint8_t>(), 5, {2, 3, 3}, false},
       "patch_size: [2, 4, 4], n_rays: 4, batch_size: 1, augment: [{psf: {lateral: 1.4, axial: "
       "2}}]",
       kSmallPatchTolerance},
  };
}

}  // namespace

Deviation check_recipe(const Dataset& data, const Recipe& recipe, Backend& backend,
                       ThreadPool& pool) {
  Comparison comparison(data, backend, pool);
  Recipe part = recipe;
  part.augment.clear();
  comparison.check(part, 1, kPlainTolerance);

  part.batch_size = 1;
  const std::vector<Step> steps = possible_steps(recipe.augment);
  const auto first_intensity =
      std::partition_point(steps.begin(), steps.end(), std::mem_fn(&Step::is_geometric));
  part.augment.assign(steps.begin(), first_intensity);
  if (!part.augment.empty()) comparison.check(part, 1, kAnyPatchTolerance);
  for (const Step& step : std::span(first_intensity, steps.end())) {
    part.augment = {step};
    comparison.check(part, 1, kAnyPatchTolerance);
  }
  return comparison.worst();
}

void run_conformance_suite(const DataDevice& device, ThreadPool& pool,
                           const std::function<void(std::string_view, const Deviation&)>& passed) {
  for (const Case& each : cases()) {
    const Dataset data = generate_dataset(each.data);
    const Recipe recipe = read_recipe(parse_yaml('{' + each.recipe + '}', "", ""), data.facts);
    // Opened anew, so that no case can live on what another left in memory. Oclgrind needs that
    // too: it takes a new buffer for the released one whose number it has.
    const std::unique_ptr<Backend> backend = device.open(pool);
    Comparison comparison(data, *backend, pool);
    comparison.check(recipe, 2, each.tolerance);
    passed(each.name, comparison.worst());
  }
}

}  // namespace starfeed
