#include "kernels/backend/sample_maker.h"

#include "kernels/labels/runs.h"

namespace starfeed {
namespace {

// Takes the marks off a patch's labels, for those who ask, and only if it has any.
class Unmarker {
 public:
  Unmarker(std::span<const int32_t> marked, const SourceView& source,
           const ObjectPool<Buffer<int32_t>>& buffers)
      : marked_(marked), buffers_(buffers) {
    if (source.cut_mark == 0 && source.hole_mark == 0) return;
    marks_ = marks_of(bits_of_objects(marked));
  }

  std::span<const int32_t> labels(bool fills_holes) {
    if (marks_ == 0) return marked_;
    const bool opens = !fills_holes && is_hole(marks_);
    std::shared_ptr<Buffer<int32_t>>& made = opens ? open_ : filled_;
    if (made) return *made;
    made = buffers_.acquire();
    made->resize(marked_.size());
    std::ranges::transform(marked_, made->begin(), [opens](int32_t label) {
      return opens && is_hole(label) ? 0 : without_mark(label);
    });
    return *made;
  }

 private:
  std::span<const int32_t> marked_;
  const ObjectPool<Buffer<int32_t>>& buffers_;
  int32_t marks_ = 0;
  std::shared_ptr<Buffer<int32_t>> open_;
  std::shared_ptr<Buffer<int32_t>> filled_;
};

}  // namespace

SampleMaker::SampleMaker(Backend& backend, const PatchSpec& patch, const Targets& targets) {
  Targets on_device;
  for (const auto& target : targets) {
    const bool is_on_device = backend.has_device_kernels(*target);
    if (is_on_device) on_device.push_back(target);
    parts_.push_back(
        {is_on_device, target->fills_holes(),
         is_on_device ? target->make_packer() : target->make_cpu_kernel(backend.pool())});
  }
  renderer_ = backend.make_renderer(patch, on_device);
}

void SampleMaker::make(std::span<const SamplePlan> plans, RenderOptions options,
                       const SampleSink& sink) {
  const bool sink_takes_labels = options.with_labels;
  for (const Part& part : parts_) options.with_labels |= part.kernel != nullptr;
  SampleTimes times(options.times, plans.size());
  renderer_(plans, options, [&](size_t i, const Sample& rendered) {
    Unmarker unmarker(rendered.labels, plans[i].source, unmarked_);
    std::vector<PackedTarget> targets;
    targets.reserve(parts_.size());
    auto from_device = rendered.targets.begin();
    for (const auto& [is_on_device, fills_holes, kernel] : parts_) {
      if (!kernel) {
        targets.push_back(*from_device++);
        continue;
      }
      LabelPatch patch{unmarker.labels(fills_holes), rendered.labels, plans[i].source.classes};
      if (is_on_device) patch.from_device = std::get<0>(from_device++->sections[0]);
      targets.push_back(kernel(patch, times.timer(i)));
    }
    sink(i, {rendered.image,
             sink_takes_labels ? unmarker.labels(false) : std::span<const int32_t>(), targets});
  });
}

}  // namespace starfeed
