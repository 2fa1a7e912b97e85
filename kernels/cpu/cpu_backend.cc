#include "kernels/cpu/cpu_backend.h"

#include <opencv2/core/version.hpp>

#include "kernels/cpu/completion.h"
#include "kernels/cpu/intensity.h"
#include "kernels/cpu/targets.h"
#include "kernels/cpu/window.h"

namespace starfeed::cpu {
namespace {

class CpuRenderer final : public Renderer {
 public:
  CpuRenderer(const TargetSpec& spec, const RayTable& table, ThreadPool& pool)
      : spec_(spec), class_pixels_(spec.class_pixels()), pool_(pool) {
    if (spec.completion_crop) {
      completion_maker_.emplace(spec, table, pool);
    } else {
      target_maker_.emplace(spec, table, pool);
    }
  }

  void render(std::span<const SamplePlan> plans, const RenderOptions& options,
              const SampleSink& sink) override {
    std::vector<StageTimes> times(options.times == nullptr ? 0 : plans.size());
    pool_.parallel_for(std::ssize(plans), 1, [&](int64_t slot, int64_t /*end*/) {
      const auto sample = samples_.lease();
      render_one(plans[slot], StageTimer(times.empty() ? nullptr : &times[slot]), *sample);
      sink(slot, sample->view());
    });
    for (const StageTimes& own : times) {
      for (size_t stage = 0; stage < kStageCount; ++stage) (*options.times)[stage] += own[stage];
    }
  }

 private:
  struct Workspace : SampleBuffers {
    std::array<Buffer<float>, 3> scratch;
  };

  void render_one(const SamplePlan& plan, StageTimer timer, Workspace& sample) {
    const Vec3& patch = spec_.patch;
    sample.image.resize(volume(patch) * plan.source.channels());
    sample.labels.resize(volume(patch));
    read_window(plan.source, plan.geometry, patch, pool_, sample.image, sample.labels);
    timer.lap(Stage::kWindow);
    apply_intensity(plan.intensity, patch, sample.image, pool_, sample.scratch);
    timer.lap(Stage::kIntensity);
    if (completion_maker_) {
      completion_maker_->make(sample.labels, sample.targets, timer);
    } else {
      target_maker_->make(sample.labels, sample.targets, {}, timer);
    }
    if (spec_.with_classes) pick_class_labels(sample.labels, sample.targets.class_labels);
  }

  void pick_class_labels(const Buffer<int32_t>& labels, Buffer<int32_t>& out) const {
    out.resize(volume(spec_.grid_shape()));
    int32_t* next = out.data();
    for (const int z : class_pixels_[kZ]) {
      for (const int y : class_pixels_[kY]) {
        const int32_t* row = &labels[flat_index(spec_.patch, z, y, 0)];
        for (const int x : class_pixels_[kX]) *next++ = row[x];
      }
    }
  }

  const TargetSpec& spec_;
  std::array<std::vector<int>, 3> class_pixels_;
  ThreadPool& pool_;
  std::optional<TargetMaker> target_maker_;
  std::optional<CompletionMaker> completion_maker_;
  Recycler<Workspace> samples_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(ThreadPool& pool) : pool_(pool) {}

  std::string identity() const override {
    // OpenCV's filters round differently in other versions and on other architectures.
    return "cpu " STARFEED_PROCESSOR " OpenCV " CV_VERSION;
  }

  std::unique_ptr<Renderer> make_renderer(const TargetSpec& spec, const RayTable& table) override {
    return std::make_unique<CpuRenderer>(spec, table, pool_);
  }

 private:
  ThreadPool& pool_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(ThreadPool& pool) {
  return std::make_unique<CpuBackend>(pool);
}

}  // namespace starfeed::cpu
