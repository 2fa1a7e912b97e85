// How one sample of an array is packed. `Encoding` in starfeed.proto defines it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace starfeed {

// Consecutive pixels of an array, counted in raster order.
struct Span {
  uint32_t start;
  uint32_t length;

  size_t end() const { return size_t{start} + length; }
  bool operator==(const Span&) const = default;
};

// Joins it to the last span if they touch.
inline void append_span(const Span& span, std::vector<Span>& spans) {
  if (!spans.empty() && spans.back().end() == span.start) {
    spans.back().length += span.length;
  } else {
    spans.push_back(span);
  }
}

inline size_t pixels_in(std::span<const Span> spans) {
  size_t pixels = 0;
  for (const Span& span : spans) pixels += span.length;
  return pixels;
}

// Aligned to its values.
using Section = std::span<const std::byte>;

template <class Values>
Section section_of(const Values& values) {
  return std::as_bytes(std::span(values));
}

template <class T>
std::span<const T> values_in(Section section) {
  return {reinterpret_cast<const T*>(section.data()), section.size() / sizeof(T)};
}

// Sections are numbered from 1, and 0 is none. With `spans`, only those pixels are not zero; with
// `lengths`, the array is run-length coded; and with neither, `values` is all of it.
struct Encoding {
  uint32_t values = 0;
  uint32_t codes = 0;  // Rows of the table, in place of the first `table_channels` values.
  uint32_t spans = 0;
  uint32_t ignored_spans = 0;
  uint32_t lengths = 0;
  uint32_t table_channels = 0;
  int32_t first_code = 0;
  bool zero_clears = false;  // Whether a pixel whose last value is 0 is all zeros.
};

// The Python client has the same fields, in _wire/unpack.py.
struct EncodedArray {
  Encoding encoding;
  size_t pixels;
  size_t channels;
  size_t value_bytes;
  uint64_t ignored_value;       // Its bits.
  const void* table = nullptr;  // [code - first_code][channel]
  size_t table_rows = 0;
};

}  // namespace starfeed
