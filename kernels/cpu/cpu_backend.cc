#include "kernels/cpu/cpu_backend.h"

#include "kernels/cpu/intensity.h"
#include "kernels/cpu/targets.h"
#include "kernels/cpu/window.h"

namespace starfeed::cpu {
namespace {

class CpuRenderer final : public Renderer {
 public:
  CpuRenderer(const TargetSpec& spec, const RayTable& table, ThreadPool& pool)
      : patch_(spec.patch), pool_(pool), target_maker_(spec, table, pool) {}

  void render(std::span<const SamplePlan> plans, const RenderOptions& options,
              const SampleSink& sink) override {
    pool_.parallel_for(std::ssize(plans), 1, [&](int64_t slot, int64_t /*end*/) {
      const auto sample = samples_.lease();
      render_one(plans[slot], StageTimer(options.times), *sample);
      sink(slot, sample->view());
    });
  }

 private:
  void render_one(const SamplePlan& plan, StageTimer timer, SampleBuffers& sample) {
    sample.image.resize(volume(patch_) * plan.source.channels());
    sample.labels.resize(volume(patch_));
    read_window(plan.source, plan.geometry, patch_, pool_, sample.image, sample.labels);
    timer.lap(Stage::kWindow);
    for (const IntensityOp& op : plan.intensity) {
      std::visit([&](const auto& drawn) { cpu::apply(drawn, sample.image, pool_); }, op);
    }
    timer.lap(Stage::kIntensity);
    target_maker_.make(sample.labels, sample.targets, timer);
  }

  Vec3 patch_;
  ThreadPool& pool_;
  TargetMaker target_maker_;
  Recycler<SampleBuffers> samples_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(ThreadPool& pool) : pool_(pool) {}

  std::string identity() const override { return "cpu"; }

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
