#include "kernels/backend/sample_maker.h"

namespace starfeed {

SampleMaker::SampleMaker(Backend& backend, const PatchSpec& patch, const Targets& targets) {
  Targets on_device;
  for (const auto& target : targets) {
    const bool is_on_device = backend.has_device_kernels(*target);
    if (is_on_device) on_device.push_back(target);
    parts_.push_back({is_on_device, is_on_device ? target->make_packer()
                                                 : target->make_cpu_kernel(backend.pool())});
  }
  renderer_ = backend.make_renderer(patch, on_device);
}

void SampleMaker::make(std::span<const SamplePlan> plans, RenderOptions options,
                       const SampleSink& sink) {
  for (const Part& part : parts_) options.with_labels |= part.kernel != nullptr;
  SampleTimes times(options.times, plans.size());
  renderer_->render(plans, options, [&](size_t i, const Sample& rendered) {
    LabelPatch patch{rendered.labels, rendered.labels, plans[i].source.classes};
    const auto unmarked = unmarked_.acquire();
    if (plans[i].source.cut_mark != 0) {
      unmarked->resize(patch.marked.size());
      std::transform(patch.marked.begin(), patch.marked.end(), unmarked->begin(), without_mark);
      patch.labels = *unmarked;
    }
    std::vector<PackedTarget> targets;
    targets.reserve(parts_.size());
    auto from_device = rendered.targets.begin();
    for (const auto& [is_on_device, kernel] : parts_) {
      if (is_on_device && kernel) patch.from_device = std::get<0>(from_device++->sections[0]);
      targets.push_back(kernel ? kernel(patch, times.timer(i)) : *from_device++);
    }
    sink(i, {rendered.image, patch.labels, targets});
  });
}

}  // namespace starfeed
