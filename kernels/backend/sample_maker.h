// Renders each sample, and then computes on the CPU whichever targets its device has not.
#pragma once

#include "kernels/backend/backend.h"
#include "kernels/base/buffer.h"
#include "kernels/base/object_pool.h"

namespace starfeed {

// Thread-safe. The back end and the targets must outlive it.
class SampleMaker {
 public:
  SampleMaker(Backend& backend, const PatchSpec& patch, const Targets& targets);

  // As a Renderer, with all the targets in their order, and labels without marks.
  void make(std::span<const SamplePlan> plans, RenderOptions options, const SampleSink& sink);

 private:
  struct Part {
    bool is_on_device;
    bool fills_holes;
    Target::Kernel kernel;  // On the host. Null if the device does all.
  };

  std::vector<Part> parts_;
  Renderer renderer_;
  ObjectPool<Buffer<int32_t>> unmarked_;
};

}  // namespace starfeed
