#include "server/data/border_objects.h"

#include <limits>

#include "kernels/labels/components.h"

namespace starfeed {
namespace {

template <class Wide>
void widen(Mask& mask) {
  Buffer<Wide> wide(volume(mask.shape));
  std::visit([&](const auto& codes) { std::copy(codes.begin(), codes.end(), wide.begin()); },
             mask.codes);
  mask.codes = std::move(wide);
}

}  // namespace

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
  if (highest > std::numeric_limits<uint16_t>::max()) {
    widen<uint32_t>(mask);
  } else if (highest > std::numeric_limits<uint8_t>::max() && mask.codes.index() == 0) {
    widen<uint16_t>(mask);
  }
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
