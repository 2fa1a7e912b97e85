// The interface between the pipeline and the device that computes.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "kernels/packed_targets.h"
#include "kernels/ray_table.h"
#include "kernels/sample_plan.h"
#include "kernels/target_spec.h"

namespace starfeed {

// Rises whenever the same data and recipe would give other bytes.
inline constexpr int kArithmeticVersion = 1;

struct RenderedSample {
  std::span<const float> image;     // [z][y][x][channel]
  std::span<const int32_t> labels;  // [z][y][x]
  const PackedTargets& targets;
};

// Receives the sample of plans[slot], which is valid only during the call. Calls may be concurrent.
using SampleSink = std::function<void(size_t slot, const RenderedSample&)>;

// A back end set up for one kind of patch. Thread-safe.
class Renderer {
 public:
  virtual ~Renderer() = default;

  // Returns when the sink has had every sample.
  virtual void render(std::span<const SamplePlan> plans, const SampleSink& sink) = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  // For people, e.g. "cpu (AVX2, 8 threads)".
  virtual std::string description() const = 0;

  // For fingerprints: back ends of one identity give the same bytes.
  virtual std::string identity() const = 0;

  // The back end and both arguments must outlive the renderer.
  virtual std::unique_ptr<Renderer> make_renderer(const TargetSpec& spec,
                                                  const RayTable& table) = 0;
};

}  // namespace starfeed
