#include "version_0_1.h"

#include <numeric>

#include "expect.h"

namespace starfeed::client {
namespace {

enum {
  kImage = 1,
  kForeground,
  kIgnored,
  kProb,
  kMask,
  kSteps,
  kClasses,
  kClassRuns,
  kIds,
  kIdRuns
};

// -1, 0 or 1 in the array's dtype.
std::string bytes_of(int value, const v1::Array& array) {
  const char sign = value < 0 ? '\x80' : '\0';
  if (array.dtype() == "float16") return {0, static_cast<char>(value == 0 ? 0 : 0x3C | sign)};
  return {0, 0, value == 0 ? '\0' : '\x80', static_cast<char>(value == 0 ? 0 : 0x3F | sign)};
}

}  // namespace

void add_encodings(v1::Opened& opened) {
  expect(opened.arrays_size() >= 3, "too few arrays");
  for (v1::Array& array : *opened.mutable_arrays()) {
    expect(!array.shape().empty(), "an array of an impossible shape");
    const std::string& name = array.name();
    v1::Encoding& e = *array.mutable_encoding();
    e.set_channels(name == "labels" ? 1 : *array.shape().rbegin());
    e.set_values(name == "labels" ? kIds : name == "image" ? kImage : kProb);
    if (name == "labels") e.set_lengths(kIdRuns);
    if (name == "prob" || name == "dist_and_mask") e.set_spans(kForeground);
    if (name == "prob") {
      e.set_ignored_spans(kIgnored);
      e.set_ignored_value(bytes_of(-1, array));
    } else if (name == "dist_and_mask") {
      if (opened.separate_dist_mask()) e.set_values(kMask);
      e.set_zero_clears(opened.separate_dist_mask());
      e.set_codes(kSteps);
      e.set_table(opened.distances());
      e.set_table_channels(e.channels() - 1);
    } else if (name == "prob_class") {
      expect(e.channels() <= 4096, "an array of an impossible size");
      e.clear_values();
      e.set_codes(kClasses);
      e.set_lengths(kClassRuns);
      e.set_table_channels(e.channels());
      e.set_first_code(-3);
      for (int code = -3, count = static_cast<int>(e.channels()); code < count; ++code) {
        for (int c = 0; c < count; ++c)
          *e.mutable_table() +=
              bytes_of(code == -1 || (code == -2 && c > 0) ? -1 : code == c, array);
      }
    }
  }
}

void add_section_bytes(const v1::Opened& opened, Section payload, v1::Packed& header) {
  const auto& shape = opened.arrays(0).shape();
  const size_t width = opened.arrays(0).dtype() == "float16" ? 2 : 4;
  const size_t image = std::accumulate(shape.begin() + 1, shape.end(), width, std::multiplies());
  size_t start = 0;
  for (v1::Packed::Sample& sample : *header.mutable_samples()) {
    const auto add = [&](std::initializer_list<size_t> sizes) {
      for (const size_t bytes : sizes) {
        expect(bytes <= (payload.size() - start) / 8 * 8, "a batch that is too short");
        sample.add_section_bytes(bytes);
        start += (bytes + 7) / 8 * 8;
      }
    };
    const size_t spans = sample.foreground_spans() * sizeof(Span);
    add({image, spans});
    const size_t pixels = pixels_in(values_in<Span>(payload.subspan(start - spans, spans)));
    const size_t classes = sample.class_runs();
    const size_t ids = sample.label_runs();
    add({sample.ignored_spans() * sizeof(Span), pixels * width,
         opened.separate_dist_mask() ? pixels * width : 0,
         pixels * opened.arrays(2).encoding().table_channels() * sample.step_bytes(), 4 * classes,
         4 * classes, 8 * ids, 4 * ids});
  }
}

}  // namespace starfeed::client
