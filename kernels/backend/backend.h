// The interface between the pipeline and the device that computes.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "kernels/base/cancellation.h"
#include "kernels/base/failures.h"
#include "kernels/plan/sample_plan.h"
#include "kernels/targets/target.h"

namespace starfeed {

// Rises whenever the same data and recipe would give other bytes.
inline constexpr int kArithmeticVersion = 5;

struct Sample {
  std::span<const float> image;     // [z][y][x][channel], before any crop.
  std::span<const int32_t> labels;  // [z][y][x]
  std::span<const PackedTarget> targets{};
  std::span<const std::span<const float>> extras{};  // Layers and views, which a pipeline adds.
};

struct RenderOptions {
  bool with_labels = false;  // Otherwise a sample's labels may be empty.
  // Added to. On the CPU, a stage's time is the clock's, however many threads join in.
  StageTimes* times = nullptr;
  // Empty, or for each plan null or the place where its image ends up. A back end may make it
  // there.
  std::span<float* const> images{};
  // For a back end in a module, which has thread-local variables of its own.
  CancellationScope::Flag cancellation = CancellationScope::current();
};

// Receives the sample of plans[i], which is valid only during the call. Calls may be concurrent.
using SampleSink = std::function<void(size_t i, const Sample&)>;

// Makes images and labels from plans, and returns when the sink has had every sample. Thread-safe.
// Throws DeviceFailure and Cancelled.
using Renderer =
    std::function<void(std::span<const SamplePlan>, const RenderOptions&, const SampleSink&)>;

class Backend {
 public:
  // The pool must outlive the back end.
  explicit Backend(ThreadPool& pool) : pool_(pool) {}
  virtual ~Backend() = default;

  ThreadPool& pool() const { return pool_; }

  // For fingerprints: back ends of one identity give the same bytes.
  virtual std::string identity() const = 0;

  // Once a device has failed, it makes no more samples.
  virtual std::optional<std::string> failure() const { return std::nullopt; }

  // Whether the device can compute the target while it still has the labels.
  virtual bool has_device_kernels(const Target& /*target*/) const { return false; }

  // Its samples come with `device_targets`. The back end must outlive it.
  virtual Renderer make_renderer(const PatchSpec& patch, const Targets& device_targets) = 0;

 private:
  ThreadPool& pool_;
};

}  // namespace starfeed
