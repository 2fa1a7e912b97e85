#include "server/service/version_0_1.h"

namespace starfeed {

void to_version_0_1(v1::Opened& opened) {
  for (v1::Array& array : *opened.mutable_arrays()) {
    if (array.name() == "dist_and_mask") {
      opened.set_distances(array.encoding().table());
      opened.set_separate_dist_mask(array.encoding().zero_clears());
    }
    array.clear_encoding();
  }
}

void to_version_0_1(const BatchLayout& layout, v1::Packed::Sample& sample) {
  const auto count = [&](std::string_view name, uint32_t Encoding::*section, size_t width) {
    const ArrayLayout* array = layout.find(name);
    if (array == nullptr) return size_t{0};
    return sample.section_bytes(static_cast<int>(array->encoded.encoding.*section - 1)) / width;
  };
  const EncodedArray& rows = layout.find("dist_and_mask")->encoded;
  const size_t steps = count("prob", &Encoding::values, rows.value_bytes) * (rows.channels - 1);
  sample.set_foreground_spans(count("prob", &Encoding::spans, sizeof(Span)));
  sample.set_ignored_spans(count("prob", &Encoding::ignored_spans, sizeof(Span)));
  sample.set_step_bytes(count("dist_and_mask", &Encoding::codes, 1) > steps ? 2 : 1);
  sample.set_class_runs(count("prob_class", &Encoding::lengths, sizeof(uint32_t)));
  sample.set_label_runs(count("labels", &Encoding::lengths, sizeof(uint32_t)));
  sample.clear_section_bytes();
}

}  // namespace starfeed
