#include "kernels/cpu/cpu_backend.h"

#include <opencv2/core/version.hpp>

#include "kernels/base/object_pool.h"
#include "kernels/cpu/intensity.h"
#include "kernels/cpu/window.h"
#include "kernels/synthetic/render_scene.h"

namespace starfeed::cpu {
namespace {

// Leaves kIgnoreLabel in its place.
void find_padding(std::span<int32_t> labels, Buffer<uint8_t>& is_image) {
  is_image.resize(labels.size());
  std::ranges::transform(labels, is_image.begin(),
                         [](int32_t label) { return label != kPaddingLabel ? 1 : 0; });
  for (int32_t& label : labels) label = std::max(label, kIgnoreLabel);
}

struct Workspace {
  Buffer<float> image;
  Buffer<int32_t> labels;
  Buffer<uint8_t> is_image;
  std::array<Buffer<float>, 3> scratch;
};

void render(const SamplePlan& plan, const Vec3& patch, ThreadPool& pool, StageTimer timer,
            Workspace& sample) {
  sample.image.resize(volume(patch) * plan.source.channels());
  sample.labels.resize(volume(patch));
  if (plan.scene) {
    apply_intensity(plan.intensity, patch, sample.image, pool, sample.scratch, {},
                    [&](std::span<float> planes) {
                      synthetic::render_scene(*plan.scene, patch, pool, planes, sample.labels);
                      timer.lap(Stage::kWindow);
                    });
    return timer.lap(Stage::kIntensity);
  }
  read_window(plan.source, plan.geometry, patch, pool, sample.image, sample.labels,
              plan.padding_label());
  sample.is_image.clear();
  if (plan.padding_label() == kPaddingLabel) find_padding(sample.labels, sample.is_image);
  timer.lap(Stage::kWindow);
  apply_intensity(plan.intensity, patch, sample.image, pool, sample.scratch, sample.is_image);
  timer.lap(Stage::kIntensity);
}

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
        render(plans[i], patch.shape, pool(), times.timer(i), *sample);
        sink(i, {sample->image, sample->labels});
      });
    };
  }
};

}  // namespace

std::unique_ptr<Backend> make_backend(ThreadPool& pool) {
  return std::make_unique<CpuBackend>(pool);
}

}  // namespace starfeed::cpu
