#include "kernels/targets/foreground/foreground_target.h"

#include "kernels/base/object_pool.h"
#include "kernels/plan/sample_plan.h"
#include "kernels/targets/foreground/patch_objects.h"

namespace starfeed {
namespace {

struct Result {
  Buffer<Run> runs;
  RunLengths<float> foreground;
  RunLengths<int32_t> classes;
};

int32_t class_of(int32_t label, std::span<const int32_t> classes) {
  if (label < 0) return -1;
  if (classes.empty()) return 1;
  return classes[label] == kNoClass ? -1 : classes[label];
}

}  // namespace

std::vector<ArraySpec> ForegroundTarget::arrays() const {
  std::vector<ArraySpec> arrays{
      {"foreground", ValueType::kFloat, patch_, 1, {.values = 1, .lengths = 2}}};
  if (has_classes_)
    arrays.push_back({"class_map", ValueType::kInt32, patch_, {}, {.values = 3, .lengths = 4}});
  return arrays;
}

std::vector<Panel> ForegroundTarget::panels() const {
  if (!has_classes_) return {};
  const auto show = [this](const SampleArrays& arrays, const Slice& /*slice*/) {
    return by_pixel(arrays, patch_, [&arrays](int64_t pixel) -> Paint {
      const int32_t number = arrays.get<int32_t>("class_map")[pixel];
      if (number != 0) return number < 0 ? paint::kUnknownClass : Paint(paint::Class{number});
      return arrays.get<int64_t>("labels")[pixel] == 0 ? paint::kBackground : paint::kClassZero;
    });
  };
  return {{Panel::kClasses, show}};
}

Target::Memory ForegroundTarget::memory() const {
  return {.per_sample = static_cast<double>(volume(patch_)) * (has_classes_ ? 16 : 8)};
}

Target::Kernel ForegroundTarget::make_cpu_kernel(ThreadPool& /*pool*/) const {
  return [this, results = ObjectPool<Result>()](const LabelPatch& patch, StageTimer timer) {
    const std::shared_ptr<Result> out = results.acquire();
    find_runs(patch.labels, patch_, out->runs);
    out->foreground.clear();
    out->classes.clear();
    int64_t done = 0;
    const auto add_until = [&](int64_t end, float foreground, int32_t class_number) {
      out->foreground.add(foreground, end - done);
      if (has_classes_) out->classes.add(class_number, end - done);
      done = end;
    };
    for (const Run& run : out->runs) {
      const int64_t row = flat_index(patch_, run.z, run.y, 0);
      add_until(row + run.begin, 0, 0);
      add_until(row + run.end, run.label > 0 ? 1 : -1, class_of(run.label, patch.classes));
    }
    add_until(volume(patch_), 0, 0);
    timer.lap(Stage::kPacking);
    return PackedTarget{
        {std::span<const float>(out->foreground.values), section_of(out->foreground.lengths),
         section_of(out->classes.values), section_of(out->classes.lengths)},
        out};
  };
}

}  // namespace starfeed
