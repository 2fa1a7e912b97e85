#include "server/data/border_objects.h"

#include "kernels/labels/components.h"

namespace starfeed {

void mark_cut_components(Mask& mask, std::span<const Run> runs) {
  ComponentFinder finder;
  Buffer<Run> cut;
  int32_t highest = 0;
  for (const Component& component : finder.connected(runs, mask.shape)) {
    const auto& [lo, hi] = component.box;
    if (lo[kY] > 0 && lo[kX] > 0 && hi[kY] < mask.shape[kY] && hi[kX] < mask.shape[kX]) continue;
    const int32_t code = mask.ignore_code() + component.label;
    highest = std::max(highest, code);
    for (const uint32_t i : component.runs) cut.emplace_back(runs[i]).label = code;
  }
  mask.widen_for(highest);
  std::visit(
      [&](auto& codes) {
        for (const Run& run : cut) {
          std::fill_n(&codes[flat_index(mask.shape, 0, run.y, run.begin)], run.end - run.begin,
                      run.label);
        }
      },
      mask.codes);
}

}  // namespace starfeed
