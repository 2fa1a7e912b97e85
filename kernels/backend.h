// The interface between the pipeline and the device that computes.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "kernels/cancellation.h"
#include "kernels/failures.h"
#include "kernels/packed_targets.h"
#include "kernels/ray_table.h"
#include "kernels/sample_plan.h"
#include "kernels/stages.h"
#include "kernels/target_spec.h"

namespace starfeed {

// Rises whenever the same data and recipe would give other bytes.
inline constexpr int kArithmeticVersion = 2;

struct RenderedSample {
  std::span<const float> image;     // [z][y][x][channel], before any crop.
  std::span<const int32_t> labels;  // [z][y][x]
  const PackedTargets& targets;
};

// What a back end keeps a sample in.
struct SampleBuffers {
  Buffer<float> image;
  Buffer<int32_t> labels;
  PackedTargets targets;

  RenderedSample view() const { return {image, labels, targets}; }
};

struct RenderOptions {
  bool with_labels = false;  // Otherwise a sample's labels may be empty.
  // Added to. On the CPU, a stage's time is the clock's, however many threads join in.
  StageTimes* times = nullptr;
  // For a back end in a module, which has thread-local variables of its own.
  CancellationScope::Flag cancellation = CancellationScope::current();
};

// Receives the sample of plans[slot], which is valid only during the call. Calls may be concurrent.
using SampleSink = std::function<void(size_t slot, const RenderedSample&)>;

// A back end set up for one kind of patch. Thread-safe.
class Renderer {
 public:
  virtual ~Renderer() = default;

  // Returns when the sink has had every sample. Throws DeviceFailure and Cancelled.
  virtual void render(std::span<const SamplePlan> plans, const RenderOptions& options,
                      const SampleSink& sink) = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  // For fingerprints: back ends of one identity give the same bytes.
  virtual std::string identity() const = 0;

  // Once a device has failed, it makes no more samples.
  virtual std::optional<std::string> failure() const { return std::nullopt; }

  // The back end and both arguments must outlive the renderer.
  virtual std::unique_ptr<Renderer> make_renderer(const TargetSpec& spec,
                                                  const RayTable& table) = 0;
};

}  // namespace starfeed
