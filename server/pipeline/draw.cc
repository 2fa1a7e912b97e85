#include "server/pipeline/draw.h"

#include <utility>

namespace starfeed {
namespace {

float draw_from(const Range& range, Random& random) {
  return static_cast<float>(random.uniform(range.low, range.high));
}

// Uniform over all orders and directions of the axes: 8 for two, 48 for three.
void draw(const FlipRot90Step& step, Random& random, SamplePlan& plan) {
  Geometry& geometry = plan.geometry;
  for (size_t i = step.axes.size() - 1; i > 0; --i) {
    const int a = step.axes[i];
    const int b = step.axes[random.below(i + 1)];
    std::swap(geometry.source_axis[a], geometry.source_axis[b]);
    std::swap(geometry.reversed[a], geometry.reversed[b]);
  }
  for (const int axis : step.axes) geometry.reversed[axis] ^= random.chance(0.5);
}

void draw(const IntensityStep& step, Random& random, SamplePlan& plan) {
  plan.intensity.emplace_back(
      ScaleShift{draw_from(step.scale, random), draw_from(step.shift, random)});
}

void draw(const NoiseStep& step, Random& random, SamplePlan& plan) {
  const float sigma = draw_from(step.sigma, random);
  const uint64_t key = random.bits();
  plan.intensity.emplace_back(
      GaussianNoise{sigma, {static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32)}});
}

}  // namespace

void draw_step(const Step& step, Random& random, SamplePlan& plan) {
  if (!random.chance(step.chance)) return;
  std::visit([&](const auto& kind) { draw(kind, random, plan); }, step.kind);
}

}  // namespace starfeed
