// From packed sections to dense arrays. The daemon and both clients share this, so it allocates
// nothing and needs no C++ runtime. Values are only moved, so their width stands in for their type.
#pragma once

#include "kernels/encoding/expand_sparse.h"

namespace starfeed {

inline constexpr size_t kMaxSections = 255;

namespace expansion {

template <class Work>
void with_width(size_t bytes, const Work& work) {
  if (bytes == 1) return work(uint8_t{});
  if (bytes == 2) return work(uint16_t{});
  bytes == 4 ? work(uint32_t{}) : work(uint64_t{});
}

template <class T>
void write_spans(const EncodedArray& array, const Section* sections, T* out) {
  const T* values = values_in<T>(sections[array.encoding.values]).data();
  std::fill_n(out, array.pixels * array.channels, T{0});
  for (const Span& span : values_in<Span>(sections[array.encoding.spans])) {
    std::copy_n(values, span.length * array.channels, out + span.start * array.channels);
    values += span.length * array.channels;
  }
  for (const Span& span : values_in<Span>(sections[array.encoding.ignored_spans])) {
    std::fill_n(out + span.start * array.channels, span.length * array.channels,
                static_cast<T>(array.ignored_value));
  }
}

template <class T>
void write_runs(const EncodedArray& array, const Section* sections, T* out) {
  const Encoding& encoding = array.encoding;
  const auto lengths = values_in<uint32_t>(sections[encoding.lengths]);
  const auto codes = values_in<int32_t>(sections[encoding.codes]);
  const T* rows = codes.empty() ? values_in<T>(sections[encoding.values]).data()
                                : static_cast<const T*>(array.table);
  for (size_t run = 0; run < lengths.size(); ++run) {
    const T* row = rows + (codes.empty() ? run : codes[run] - encoding.first_code) * array.channels;
    // A constant 0 becomes memset, which has the processor's widest stores.
    if (array.channels == 1)
      out = *row == 0 ? std::fill_n(out, lengths[run], T{0}) : std::fill_n(out, lengths[run], *row);
    for (uint32_t i = 0; array.channels > 1 && i < lengths[run]; ++i)
      out = std::copy_n(row, array.channels, out);
  }
}

inline const char* check_spans(Section section, size_t pixels) {
  size_t end = 0;
  for (const Span& span : values_in<Span>(section)) {
    if (span.end() > pixels) return "a span outside its array";
    if (span.start < end) return "spans out of order";
    end = span.end();
  }
  return nullptr;
}

template <class Code>
bool has_rows(const EncodedArray& array, Section section) {
  const auto codes = values_in<Code>(section);
  if (codes.empty()) return true;
  Code least = codes[0];
  Code most = codes[0];
  for (const Code code : codes) {
    least = code < least ? code : least;
    most = code > most ? code : most;
  }
  const int64_t first = array.encoding.first_code;
  return least >= first && most < first + static_cast<int64_t>(array.table_rows);
}

// Returns what is wrong, or null if expand() stays within the sections and the array.
inline const char* check(const EncodedArray& array, std::span<const Section> sections) {
  const Encoding& e = array.encoding;
  const bool is_coded = e.codes != 0;
  const bool table_fits = e.lengths != 0 ? e.table_channels == array.channels
                                         : e.spans != 0 && e.table_channels <= array.channels &&
                                               e.first_code == 0 && e.ignored_spans == 0;
  if (std::max({e.values, e.codes, e.spans, e.ignored_spans, e.lengths}) >= sections.size() ||
      is_coded != (e.table_channels > 0) || (is_coded && !table_fits) ||
      (e.spans != 0 && e.lengths != 0))
    return "an unknown encoding";

  size_t rows = array.pixels;
  const Section codes = sections[e.codes];
  size_t code_bytes = 0;  // For each row.
  if (e.lengths != 0) {
    uint64_t pixels = 0;
    for (const uint32_t length : values_in<uint32_t>(sections[e.lengths])) pixels += length;
    if (pixels != array.pixels) return "runs that do not fill their array";
    rows = sections[e.lengths].size() / sizeof(uint32_t);
    code_bytes = is_coded ? sizeof(int32_t) : 0;
  } else if (e.spans != 0) {
    for (const uint32_t spans : {e.spans, e.ignored_spans}) {
      if (const char* fault = check_spans(sections[spans], array.pixels)) return fault;
    }
    rows = pixels_in(values_in<Span>(sections[e.spans]));
    code_bytes = size_t{e.table_channels} * (codes.size() > rows * e.table_channels ? 2 : 1);
  }
  if (codes.size() != rows * code_bytes ||
      sections[e.values].size() != rows * (array.channels - e.table_channels) * array.value_bytes)
    return "a section of the wrong size";
  const bool known = e.lengths != 0                  ? has_rows<int32_t>(array, codes)
                     : code_bytes > e.table_channels ? has_rows<uint16_t>(array, codes)
                                                     : has_rows<uint8_t>(array, codes);
  return known ? nullptr : "a code that its table lacks";
}

}  // namespace expansion

// For an array with spans and codes: makes its pixels [begin, end) right, given that those outside
// `stale` are all zeros.
inline void expand_coded_spans(const EncodedArray& array, const Section* sections,
                               std::span<const Span> stale, size_t begin, size_t end, void* out) {
  const auto spans = values_in<Span>(sections[array.encoding.spans]);
  size_t rank = 0;
  for (const Span& span : spans) {
    if (span.start >= begin) break;
    rank += std::min(span.end(), begin) - span.start;
  }
  const expansion::Regions regions(spans, stale, begin, end);
  const bool wide_codes =
      sections[array.encoding.codes].size() > pixels_in(spans) * array.encoding.table_channels;
  expansion::with_width(array.value_bytes, [&]<class T>(T /*width*/) {
    T* rows = static_cast<T*>(out);
    if (wide_codes) return expansion::write_rows<uint16_t>(array, sections, regions, rank, rows);
    expansion::write_rows<uint8_t>(array, sections, regions, rank, rows);
  });
}

// Writes one sample of the array over whatever `out` holds. sections[0] is empty.
inline void expand(const EncodedArray& array, const Section* sections, void* out) {
  const Encoding& encoding = array.encoding;
  const Span all{0, static_cast<uint32_t>(array.pixels)};
  if (encoding.spans != 0 && encoding.codes != 0)
    return expand_coded_spans(array, sections, {&all, 1}, 0, array.pixels, out);
  expansion::with_width(array.value_bytes, [&]<class T>(T /*width*/) {
    if (encoding.spans != 0) return expansion::write_spans(array, sections, static_cast<T*>(out));
    if (encoding.lengths != 0) return expansion::write_runs(array, sections, static_cast<T*>(out));
    const auto values = values_in<T>(sections[encoding.values]);
    if (values.data() != out) std::copy(values.begin(), values.end(), static_cast<T*>(out));
  });
}

// For clients, which believe no size or index. Expands a sample from the start of `payload`, and
// takes it off there. arrays[i] goes to outs[i], which is advanced. Returns what is wrong, or null.
inline const char* expand_sample(std::span<const EncodedArray> arrays,
                                 std::span<const uint64_t> section_bytes, Section& payload,
                                 std::byte** outs) {
  if (section_bytes.size() > kMaxSections) return "too many sections";
  Section sections[1 + kMaxSections];
  size_t count = 1;
  for (const uint64_t bytes : section_bytes) {
    if (bytes > payload.size() / 8 * 8) return "a batch that is too short";
    sections[count++] = payload.first(bytes);
    payload = payload.subspan((bytes + 7) / 8 * 8);
  }
  for (const EncodedArray& array : arrays) {
    if (const char* fault = expansion::check(array, {sections, count})) return fault;
    expand(array, sections, *outs);
    *outs++ += array.pixels * array.channels * array.value_bytes;
  }
  return nullptr;
}

}  // namespace starfeed
