#include "kernels/cpu/cpu_backend.h"

#include <opencv2/core/version.hpp>

#include "kernels/base/object_pool.h"
#include "kernels/cpu/render.h"

namespace starfeed::cpu {
namespace {

struct Workspace {
  Buffer<float> image;
  Buffer<int32_t> labels;
  Scratch scratch;
};

class CpuBackend final : public Backend {
 public:
  using Backend::Backend;

  std::string identity() const override {
    // OpenCV's filters round differently in other versions and on other architectures.
    return "cpu " STARFEED_PROCESSOR " OpenCV " CV_VERSION;
  }

  Renderer make_renderer(const PatchSpec& patch, const Targets& /*device_targets*/) override {
    return [this, patch, workspaces = ObjectPool<Workspace>()](std::span<const SamplePlan> plans,
                                                               const RenderOptions& options,
                                                               const SampleSink& sink) {
      SampleTimes times(options.times, plans.size());
      pool().parallel_for(std::ssize(plans), 1, [&](int64_t i, int64_t /*end*/) {
        const auto sample = workspaces.acquire();
        const size_t values = volume(patch.shape) * plans[i].source.channels();
        float* given = options.images.empty() ? nullptr : options.images[i];
        if (given == nullptr) sample->image.resize(values);
        const std::span image(given ? given : sample->image.data(), values);
        sample->labels.resize(volume(patch.shape));
        render(plans[i], patch.shape, pool(), image, sample->labels, sample->scratch,
               times.timer(i));
        sink(i, {image, sample->labels});
      });
    };
  }
};

}  // namespace

std::unique_ptr<Backend> make_backend(ThreadPool& pool) {
  return std::make_unique<CpuBackend>(pool);
}

}  // namespace starfeed::cpu
