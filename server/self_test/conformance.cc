#include "server/self_test/conformance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <nlohmann/json.hpp>
#include <set>
#include "kernels/cpu/cpu_backend.h"
#include "server/common/errors.h"
#include "server/config/recipe_keys.h"
#include "server/pipeline/batch_layout.h"
#include "server/self_test/conformance_cases.h"

namespace starfeed {
namespace {

struct Outcome {
  std::vector<float> image;
  std::vector<int32_t> labels;
  std::vector<std::vector<float>> floats;     // By the layout's numbers for the targets' sections.
  std::vector<std::vector<std::byte>> exact;  // Likewise.
  std::vector<std::vector<float>> extras{};
};

std::vector<Outcome> outcomes_of(Pipeline& pipeline, const BatchLayout& layout,
                                 const BatchPlan& plan) {
  std::vector<Outcome> outcomes(plan.samples.size());
  pipeline.make(plan, {.with_labels = true}, [&](size_t i, const Sample& sample) {
    Outcome& outcome = outcomes[i] = {{sample.image.begin(), sample.image.end()},
                                      {sample.labels.begin(), sample.labels.end()},
                                      {{}, {}},
                                      {{}, {}}};
    for (const auto& extra : sample.extras) outcome.extras.emplace_back(extra.begin(), extra.end());
    for (size_t t = 0; t < sample.targets.size(); ++t) {
      for (const auto& section :
           std::span(sample.targets[t].sections).first(layout.target_sections[t])) {
        const auto* floats = std::get_if<std::span<const float>>(&section);
        const auto* bytes = std::get_if<Section>(&section);
        outcome.floats.push_back(floats ? std::vector(floats->begin(), floats->end())
                                        : std::vector<float>());
        outcome.exact.push_back(bytes ? std::vector(bytes->begin(), bytes->end())
                                      : std::vector<std::byte>());
      }
    }
  });
  return outcomes;
}

// Back ends may choose different widths for them.
bool same_codes(const std::vector<std::byte>& narrow, const std::vector<std::byte>& wide) {
  if (narrow.size() > wide.size()) return same_codes(wide, narrow);
  if (narrow.size() == wide.size()) return narrow == wide;
  const auto codes = values_in<uint16_t>(wide);
  return std::equal(narrow.begin(), narrow.end(), codes.begin(), codes.end(),
                    [](std::byte a, uint16_t b) { return static_cast<uint16_t>(a) == b; });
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
    const BatchLayout layout(recipe, reference.targets(), reference.channels(), false);
    for (uint64_t index = 0; index < batches; ++index) {
      const BatchPlan plan = reference.plan(index);
      const std::vector<Outcome> got = outcomes_of(tested, layout, plan);
      const std::vector<Outcome> expected = outcomes_of(reference, layout, plan);
      for (size_t i = 0; i < got.size(); ++i) {
        compare_rendering(plan.samples[i], got[i], expected[i], tolerance);
        if (got[i].labels != expected[i].labels) continue;
        const size_t others = 1 + plan.extras.size();
        for (const ArrayLayout& array :
             std::span(layout.arrays).subspan(1, layout.arrays.size() - others))
          compare_target(array, got[i], expected[i]);
      }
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

  void compare_rendering(const SamplePlan& plan, const Outcome& got, const Outcome& expected,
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
    for (size_t i = 0; i < got.extras.size(); ++i) {
      const size_t ties = allowed_ties(elastic, got.extras[i].size(), 100);
      require(relative_difference(got.extras[i], expected.extras[i], ties) <= tolerance, "layers");
    }
  }

  void compare_target(const ArrayLayout& array, const Outcome& got, const Outcome& expected) {
    const Encoding& e = array.encoded.encoding;
    const std::string what = "values of " + array.name;
    for (const uint32_t n : {e.values, e.spans, e.ignored_spans, e.lengths})
      require(
          got.exact[n] == expected.exact[n] && got.floats[n].size() == expected.floats[n].size(),
          what);
    require(same_codes(got.exact[e.codes], expected.exact[e.codes]), what);
    worst_.prob =
        std::max(worst_.prob, relative_difference(got.floats[e.values], expected.floats[e.values]));
    require(worst_.prob <= kProbTolerance, what);
  }

  const Dataset& data_;
  Backend& backend_;
  std::unique_ptr<Backend> cpu_;
  Deviation worst_;
};

}  // namespace

Deviation check_recipe(const Dataset& data, const Recipe& recipe, Backend& backend,
                       ThreadPool& pool) {
  Comparison comparison(data, backend, pool);
  Recipe part = recipe;
  part.use_steps({});
  part.views.clear();
  if (recipe.synthetic.share > 0) {
    part.synthetic.share = 1;
    comparison.check(part, 1, kAnyPatchTolerance);
  }
  if (recipe.facts.has_files) {
    part.synthetic.share = 0;
    comparison.check(part, 1, kPlainTolerance);
  }

  part.batch_size = 1;
  std::set<std::string> checked;  // Sources often share their steps.
  for (const std::vector<Step>& list : recipe.step_lists()) {
    if (!checked.insert(write_steps(list, recipe).dump()).second) continue;
    const std::vector<Step> steps = possible_steps(list);
    const auto first_intensity =
        std::partition_point(steps.begin(), steps.end(), std::not_fn(&Step::is_intensity));
    part.augment.assign(steps.begin(), first_intensity);
    if (!part.augment.empty()) comparison.check(part, 1, kAnyPatchTolerance);
    for (const Step& step : std::span(first_intensity, steps.end())) {
      part.augment = {step};
      comparison.check(part, 1, kAnyPatchTolerance);
    }
  }
  return comparison.worst();
}

void run_conformance_suite(const DataDevice& device, ThreadPool& pool,
                           const std::function<void(std::string_view, const Deviation&)>& passed) {
  for (const ConformanceCase& each : conformance_cases()) {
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
