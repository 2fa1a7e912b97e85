#include "kernels/targets/hover/hover_target.h"

namespace starfeed::hover {
namespace {

// By place within [first, end): the offset from the centre, with each side scaled to reach 1.
void scale_offsets(int first, int end, double centre, std::vector<float>& out) {
  out.clear();
  for (int at = first; at < end; ++at) {
    const double reach = at < centre ? centre - first : end - 1 - centre;
    out.push_back(reach > 0 ? static_cast<float>((at - centre) / reach) : 0);
  }
}

void fill(const LabelPatch& /*patch*/, PatchObjects& objects, std::span<float> hv) {
  std::vector<float> horizontal;
  std::vector<float> vertical;
  for (const Component& object : objects.whole()) {
    int64_t pixels = 0;
    int64_t sum_y = 0;
    int64_t sum_x = 0;
    for (const uint32_t i : object.runs) {
      const Run& run = objects.runs[i];
      const int64_t length = run.end - run.begin;
      pixels += length;
      sum_y += length * run.y;
      sum_x += length * (run.begin + run.end - 1) / 2;
    }
    const auto mean = [&](int64_t sum) {
      return static_cast<double>(sum) / static_cast<double>(pixels);
    };
    const Box& box = object.box;
    scale_offsets(box.lo[kX], box.hi[kX], mean(sum_x), horizontal);
    scale_offsets(box.lo[kY], box.hi[kY], mean(sum_y), vertical);
    objects.for_each_pixel_of(object, [&](const Vec3& at, size_t rank) {
      hv[2 * rank] = horizontal[at[kX] - box.lo[kX]];
      hv[2 * rank + 1] = vertical[at[kY] - box.lo[kY]];
    });
  }
}

}  // namespace

Target::Kernel HoverTarget::make_cpu_kernel(ThreadPool& /*pool*/) const {
  return kernel_from(fill);
}

}  // namespace starfeed::hover
