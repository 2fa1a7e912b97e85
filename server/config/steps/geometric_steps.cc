#include "server/config/steps/geometric_steps.h"

#include <fmt/core.h>

#include <cmath>

namespace starfeed {
namespace {

constexpr double kFarthest = 4096;

void require_patch_has(const Axes& axes, std::string_view verb, const Parameters& p) {
  p.require(axes.empty() || axes.front() != kZ || p.context().dimensions == 3,
            fmt::format("{} Z, but the patch is 2D: use axes: YX", verb));
}

// A range for each axis already says which axes there are.
void describe_axes(const PerAxis& value, std::string_view verb, Axes& axes, Parameters& p) {
  if (value.each) return p.exclude("axes", "cannot go with values per axis: remove one of the two");
  p.axes("axes", axes, 1);
  require_patch_has(axes, verb, p);
}

// Where the points lie close, the default would crush what is between them.
void fit_default_amount(ElasticStep& step, const StepContext& context) {
  constexpr double kShareOfGap = 1.0 / 6;
  std::array<Range, 3> each{};
  bool is_lowered = false;
  for (const int axis : step.axes) {
    const double points = (step.points.each ? (*step.points.each)[axis] : step.points.all).high;
    const double gap = (context.patch[axis] - 1) / (points - 1);
    const double usual = step.amount.all.high / context.spacing()[axis];
    const double amount = std::floor(100 * std::min(usual, kShareOfGap * gap)) / 100;
    each[axis] = {amount, amount};
    is_lowered = is_lowered || kShareOfGap * gap < usual;
  }
  if (is_lowered) step.amount.each = each;
}

}  // namespace

void FlipStep::describe(Parameters& p) {
  p.axes("axes", axes, 1);
  require_patch_has(axes, "flips", p);
}

void FlipRot90Step::describe(Parameters& p) {
  p.axes("axes", axes, 2);
  require_patch_has(axes, "turns", p);
  const StepContext& context = p.context();
  // Measured extents differ in Y and X by chance, where the pixels are square.
  if (axes.front() != kZ && context.anisotropy_is_measured) return;
  constexpr double kTolerance = 1.25;
  for (const int a : axes) {
    for (const int b : axes) {
      p.require(context.anisotropy[a] <= kTolerance * context.anisotropy[b],
                fmt::format(
                    "would swap {} and {}, whose anisotropy differs ({:.3g} and {:.3g}): list only "
                    "axes of equal spacing in \"axes\", or use flip and rotate, which resamples",
                    kAxisNames[a], kAxisNames[b], context.anisotropy[a], context.anisotropy[b]));
    }
  }
}

void RotateStep::describe(Parameters& p) {
  p.range("degrees", degrees, {-360, 360});
  p.axes("axes", axes, 1, true);
  if (axes.size() == 1) {  // The axis to turn about.
    const int still = axes.front();
    axes = {kZ, kY, kX};
    std::erase(axes, still);
  }
  require_patch_has(axes, "turns", p);
}

void ScaleStep::describe(Parameters& p) {
  p.range("diameter", diameter, {1, 4096});
  if (diameter) {
    p.exclude("factor", "cannot go with diameter, which sets it: remove one of the two");
    p.require(p.context().facts.anisotropy.has_value(),
              "has a diameter, but the training masks have no object to measure: give a factor");
  } else {
    p.per_axis("factor", factor, kFactor, 1);
  }
  describe_axes(factor, "scales", axes, p);
}

void ShearStep::describe(Parameters& p) { p.per_axis("degrees", degrees, {-80, 80}, 0); }

void TranslateStep::describe(Parameters& p) {
  p.per_axis("amount", amount, {-kFarthest, kFarthest}, 0);
}

void ElasticStep::describe(Parameters& p) {
  p.per_axis("points", points, {2, 32, true}, 5);
  p.per_axis("amount", amount, {0, kFarthest}, 0);
  describe_axes(amount, "moves along", axes, p);
  if (p.is_reading() && !p.is_given("amount")) fit_default_amount(*this, p.context());
}

}  // namespace starfeed
