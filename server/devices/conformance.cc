#include "server/devices/conformance.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/cpu_backend.h"
#include "server/common/errors.h"
#include "server/devices/generated_data.h"

namespace starfeed {
namespace {

struct Outcome {
  std::vector<float> image;
  std::vector<int32_t> labels;
  std::vector<Span> foreground;
  std::vector<Span> ignored;
  std::vector<float> prob;
  std::vector<uint16_t> steps;  // Back ends may choose different widths.
};

std::vector<Outcome> render(Pipeline& pipeline, uint64_t index) {
  const BatchPlan plan = pipeline.plan(index);
  std::vector<Outcome> outcomes(plan.samples.size());
  pipeline.render(plan, {.with_labels = true}, [&](size_t slot, const RenderedSample& sample) {
    const PackedTargets& targets = sample.targets;
    Outcome& outcome = outcomes[slot] = {{sample.image.begin(), sample.image.end()},
                                         {sample.labels.begin(), sample.labels.end()},
                                         targets.foreground,
                                         targets.ignored,
                                         {targets.prob.begin(), targets.prob.end()},
                                         {}};
    for (size_t i = 0; i < targets.steps.size(); i += targets.step_bytes) {
      const int high = targets.step_bytes == 2 ? targets.steps[i + 1] : 0;
      outcome.steps.push_back(static_cast<uint16_t>(targets.steps[i] | high << 8));
    }
  });
  return outcomes;
}

// Infinite for NaN. Precondition: equal sizes.
double relative_difference(const std::vector<float>& got, const std::vector<float>& expected) {
  double largest = 1;
  double difference = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    if (got[i] == expected[i]) continue;
    const double apart = std::abs(double{got[i]} - expected[i]);
    difference = std::isnan(apart) ? HUGE_VAL : std::max(difference, apart);
  }
  for (const float value : expected) largest = std::max<double>(largest, std::abs(value));
  return difference / largest;
}

struct Case {
  std::string_view name;
  GeneratedData data;
  std::string recipe;
};

// Small, so that a simulator that checks every access can run them too.
std::vector<Case> cases() {
  const std::string all_steps =
      "augment: [flip_rot90, {intensity: {p: 0.8}}, {noise: {sigma: [0.1, 1], p: 0.8}}]";
  return {
      {"2D, every step",
       {{1, 150, 140}, 3, 1, Buffer<uint8_t>(), 200, {1, 4, 4}, true},
       "patch_size: [20, 26], grid: [2, 2], n_rays: 16, " + all_steps},
      {"2D, tied rays, three channels",
       {{1, 40, 40}, 1, 3, Buffer<int16_t>(), 300, {1, 3, 3}, true},
       "patch_size: [11, 15], n_rays: 12, batch_size: 2, " + all_steps},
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
      {"3D, anisotropic, every step",
       {{20, 36, 36}, 1, 1, Buffer<uint16_t>(), 70, {2, 4, 4}, true},
       "patch_size: [6, 12, 10], grid: [1, 2, 2], anisotropy: [2.3, 1, 1.1], n_rays: 24, "
       "batch_size: 2, " +
           all_steps},
      {"3D, explicit rays, all turns",
       {{9, 9, 9}, 1, 2, Buffer<float>(), 5, {3, 3, 3}, false},
       "patch_size: [4, 6, 11], grid: [2, 1, 1], rays: [[0.5, -0.5, 1], [0, 2.5, 0.25], [-1, 0, "
       "0]], "
       "batch_size: 3, augment: [{flip_rot90: {axes: ZYX}}]"},
      {"3D, an object that fills the patch",
       {{5, 5, 5}, 1, 1, Buffer<uint8_t>(), 1, {99, 99, 99}, false},
       "patch_size: [3, 4, 5], anisotropy: [3, 1, 1], n_rays: 4, batch_size: 1"},
  };
}

}  // namespace

Deviation check_against_cpu(const Dataset& data, const Recipe& recipe, Backend& backend,
                            ThreadPool& pool, uint64_t batches) {
  const std::unique_ptr<Backend> cpu = cpu::make_backend(pool);
  Pipeline tested(data, backend, recipe, Split::kTrain);
  Pipeline reference(data, *cpu, recipe, Split::kTrain);
  const auto require = [&](bool same, std::string_view what) {
    if (same) return;
    throw DeviceError(
        "data_gen_device: {} computes other {} than the CPU: update its driver, or "
        "choose another device.",
        backend.identity(), what);
  };
  Deviation worst;
  for (uint64_t index = 0; index < batches; ++index) {
    const std::vector<Outcome> got = render(tested, index);
    const std::vector<Outcome> expected = render(reference, index);
    for (size_t i = 0; i < got.size(); ++i) {
      require(got[i].labels == expected[i].labels, "labels");
      require(got[i].foreground == expected[i].foreground && got[i].ignored == expected[i].ignored,
              "masks");
      require(got[i].steps == expected[i].steps, "distances");
      worst.image = std::max(worst.image, relative_difference(got[i].image, expected[i].image));
      worst.prob = std::max(worst.prob, relative_difference(got[i].prob, expected[i].prob));
      require(worst.image <= kImageTolerance, "images");
      require(worst.prob <= kProbTolerance, "probabilities");
    }
  }
  return worst;
}

void run_conformance_suite(const DataDevice& device, ThreadPool& pool,
                           const std::function<void(std::string_view, const Deviation&)>& passed) {
  for (const Case& each : cases()) {
    const Dataset data = generate_dataset(each.data);
    const Recipe recipe = read_recipe(parse_yaml('{' + each.recipe + '}', "", ""), data.facts);
    // Opened anew, so that no case can live on what another left in memory. Oclgrind needs that
    // too: it takes a new buffer for the released one whose number it has.
    passed(each.name, check_against_cpu(data, recipe, *device.open(pool), pool, 2));
  }
}

}  // namespace starfeed
