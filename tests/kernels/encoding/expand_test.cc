#include "kernels/encoding/expand.h"

#include <gtest/gtest.h>

#include <numeric>
#include <random>

namespace starfeed {
namespace {

// An array with spans, codes and a last channel of values, and what it stands for.
struct RandomArray {
  RandomArray(std::mt19937& random, uint32_t pixels, uint32_t coded)
      : table(size_t{4} * coded), dense(size_t{pixels} * (coded + 1), 0) {
    std::iota(table.begin(), table.end(), 1);
    array = {{.values = 1, .codes = 2, .spans = 3, .table_channels = coded},
             pixels,
             coded + 1,
             2,
             0,
             table.data(),
             4};
    const uint32_t longest = 1 + random() % pixels;
    const bool is_wide = random() % 2 == 0;
    for (uint32_t start = random() % longest; start < pixels; start += 1 + random() % longest) {
      spans.push_back({start, std::min<uint32_t>(1 + random() % longest, pixels - start)});
      for (; start < spans.back().end(); ++start) {
        uint16_t* row = &dense[size_t{start} * (coded + 1)];
        for (uint32_t c = 0; c < coded; ++c) {
          codes.push_back(random() % 4);
          row[c] = table[codes.back() * coded + c];
          if (is_wide) codes.push_back(0);
        }
        values.push_back(row[coded] = random());
      }
    }
  }

  std::array<Section, 4> sections() const {
    return {Section(), section_of(values), section_of(codes), section_of(spans)};
  }

  std::vector<uint16_t> table, dense, values;
  std::vector<uint8_t> codes;
  std::vector<Span> spans;
  EncodedArray array;
};

TEST(Expand, WritesEveryValueAndNoOtherAtAnyAlignment) {
  std::mt19937 random(1);
  for (size_t shift = 0; shift < 32; ++shift) {
    const RandomArray sample(random, 2000, 2);
    std::vector<uint16_t> got(sample.dense.size() + 64, 99);
    std::vector<uint16_t> expected = got;
    std::copy(sample.dense.begin(), sample.dense.end(), &expected[shift]);
    expand(sample.array, sample.sections().data(), &got[shift]);
    ASSERT_EQ(got, expected);
  }
}

TEST(Expand, InAnyPartsLeavesNothingOfThePatchThatWasThereBefore) {
  std::mt19937 random(1);
  constexpr uint32_t kPixels = 300;
  for (const uint32_t coded : {1, 32, 97}) {
    std::vector<uint16_t> reused(size_t{kPixels} * (coded + 1), 7);
    std::vector<Span> stale{{0, kPixels}};
    for (int round = 0; round < 100; ++round) {
      const RandomArray sample(random, kPixels, coded);
      const size_t cut = random() % kPixels;
      expand_coded_spans(sample.array, sample.sections().data(), stale, cut, kPixels,
                         reused.data());
      expand_coded_spans(sample.array, sample.sections().data(), stale, 0, cut, reused.data());
      ASSERT_EQ(reused, sample.dense);
      stale = sample.spans;
    }
  }
}

// For the sanitizers, which see any access beyond these exact buffers.
TEST(Expand, AnyDescriptionIsRefusedOrStaysWithinItsArrays) {
  std::mt19937 random(1);
  const auto below = [&](uint32_t end) { return static_cast<uint32_t>(random() % end); };
  const auto number = [&] { return below(2) * below(4); };
  int accepted = 0;
  for (int round = 0; round < 300'000; ++round) {
    const uint32_t coded = below(2) * below(3);
    const size_t width = size_t{1} << below(4);
    const std::vector<uint8_t> table(size_t{2} * coded * width);
    const EncodedArray array{{number(), number(), number(), number(), number(), coded,
                              -static_cast<int32_t>(below(2)), below(2) == 0},
                             1 + below(2),
                             below(3),
                             width,
                             0,
                             table.data(),
                             2};
    const std::array<uint64_t, 2> sizes{uint64_t{1} << below(4), uint64_t{below(3)} * 4};
    std::vector<uint32_t> words(2 + (sizes[1] + 7) / 8 * 2);
    for (uint32_t& word : words) word = below(3);
    std::vector<std::byte> out(array.pixels * array.channels * width);
    std::byte* next = out.data();
    Section payload = section_of(words);
    if (expand_sample({&array, 1}, sizes, payload, &next) != nullptr) continue;
    ++accepted;
    ASSERT_EQ(next, out.data() + out.size());
  }
  EXPECT_GT(accepted, 1000);
}

}  // namespace
}  // namespace starfeed
