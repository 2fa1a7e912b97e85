// Expands an array with spans and codes, which has a long row of values for each pixel.
//
// Such an array is far larger than the cache, and one core can wait for only a few lines at a time.
// So it touches no row that is known to be zero already, and prefetches those that it will.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "kernels/encoding/encoding.h"

namespace starfeed::expansion {

inline constexpr size_t kLine = 64;

// The pixels to write, in order: the foreground, and what is stale outside it.
class Regions {
 public:
  Regions(std::span<const Span> foreground, std::span<const Span> stale, size_t first, size_t limit)
      : begin(first), end(first), foreground_(foreground), stale_(stale), limit_(limit) {}

  bool advance() {
    const size_t next_foreground = next_in(foreground_);
    begin = std::min(next_foreground, next_in(stale_));
    if (begin >= limit_) return false;
    is_foreground = begin == next_foreground;
    end = std::min(
        limit_, is_foreground ? foreground_[0].end() : std::min(stale_[0].end(), next_foreground));
    return true;
  }

  size_t begin;
  size_t end;
  bool is_foreground = false;

 private:
  size_t next_in(std::span<const Span>& spans) const {
    while (!spans.empty() && spans[0].end() <= end) spans = spans.subspan(1);
    return spans.empty() ? limit_ : std::max<size_t>(end, spans[0].start);
  }

  std::span<const Span> foreground_;
  std::span<const Span> stale_;
  size_t limit_;
};

// Goes through the same regions as the writer, some way ahead.
class Prefetcher {
 public:
  Prefetcher(const Regions& regions, const void* rows, size_t row_bytes)
      : regions_(regions), rows_(static_cast<const std::byte*>(rows)), row_bytes_(row_bytes) {
    constexpr size_t kLead = 4096;
    advance(kLead);
  }

  void advance(size_t bytes) {
    for (wanted_ += bytes; wanted_ > end_; next_region()) {
      fetch_until(end_);
      if (!regions_.advance()) return void(wanted_ = end_);
    }
    fetch_until(wanted_);
  }

 private:
  void fetch_until(size_t end) {
    for (; next_ < end; next_ += kLine) __builtin_prefetch(rows_ + next_);
  }

  void next_region() {
    const size_t begin = regions_.begin * row_bytes_;
    wanted_ += begin - end_;
    next_ = std::max(next_, begin / kLine * kLine);
    end_ = regions_.end * row_bytes_;
  }

  Regions regions_;
  const std::byte* rows_;
  size_t row_bytes_;
  // In bytes from `rows_`.
  size_t next_ = 0;
  size_t wanted_ = 0;
  size_t end_ = 0;
};

// Reading is quicker than writing, and most of an array of unknown contents is still zero.
inline void clear(void* start, size_t size, Prefetcher& prefetcher) {
  constexpr size_t kBlock = 4 * kLine;
  auto* bytes = static_cast<std::byte*>(start);
  for (; size >= kBlock; bytes += kBlock, size -= kBlock) {
    prefetcher.advance(kBlock);
    uint64_t any = 0;
    for (size_t i = 0; i < kBlock; i += sizeof any) {
      uint64_t word = 0;
      std::memcpy(&word, bytes + i, sizeof word);
      any |= word;
    }
    if (any == 0) continue;
    for (size_t i = 0; i < kBlock; i += kLine) std::memset(bytes + i, 0, kLine);
  }
  prefetcher.advance(size);
  std::memset(bytes, 0, size);
}

// Scalar, since gathers are slower on many processors, and storing whole vectors gains nothing.
template <class Code, class T>
void look_up(const Code* __restrict codes, const T* __restrict table, size_t channels,
             T* __restrict row) {
  const auto copy = [&](size_t count) __attribute__((always_inline)) {
#pragma GCC unroll 32
    for (size_t c = 0; c < count; ++c) row[c] = (table + c)[codes[c] * count];
  };
  // A constant saves a multiplication for each value.
  if (channels == 32) return copy(32);
  if (channels == 96) return copy(96);
  copy(channels);
}

// `rank` counts the spans' pixels before the first to write.
template <class Code, class T>
void write_rows(const EncodedArray array, const Section* sections, Regions regions, size_t rank,
                T* rows) {
  const size_t coded = array.encoding.table_channels;
  const size_t plain = array.channels - coded;
  const Code* codes = values_in<Code>(sections[array.encoding.codes]).data() + rank * coded;
  const T* values = values_in<T>(sections[array.encoding.values]).data() + rank * plain;
  Prefetcher prefetcher(regions, rows, array.channels * sizeof(T));
  while (regions.advance()) {
    T* row = rows + regions.begin * array.channels;
    T* const end = rows + regions.end * array.channels;
    if (!regions.is_foreground) {
      clear(row, (end - row) * sizeof(T), prefetcher);
      continue;
    }
    for (; row < end; row += array.channels, codes += coded, values += plain) {
      prefetcher.advance(array.channels * sizeof(T));
      look_up(codes, static_cast<const T*>(array.table), coded, row);
      plain == 1 ? void(row[coded] = *values) : void(std::copy_n(values, plain, row + coded));
      if (array.encoding.zero_clears && row[array.channels - 1] == 0)
        std::fill_n(row, array.channels, T{0});
    }
  }
}

}  // namespace starfeed::expansion
