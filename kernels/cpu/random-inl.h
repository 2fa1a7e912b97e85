// Vectors of random numbers, as GaussianNoise lays them out. Random123's Philox is scalar,
// and Highway's logarithm and sine use fused multiply-add where an instruction set has it, which
// changes the last bit. These use only operations that every instruction set rounds alike.
//
// Included once per instruction set, after highway.h, so it has no include guard.

#include <hwy/highway.h>

#include <array>
#include <cstdint>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace starfeed::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Words = hn::CappedTag<uint32_t, 16>;
using Floats = hn::Rebind<float, Words>;
using WordVec = hn::Vec<Words>;
using FloatVec = hn::Vec<Floats>;

constexpr int64_t kRandomBlock = 256;

HWY_INLINE void multiply_wide(WordVec a, uint32_t factor, WordVec& high, WordVec& low) {
  const Words d;
#if HWY_TARGET == HWY_SCALAR
  const uint64_t product = uint64_t{hn::GetLane(a)} * factor;
  high = hn::Set(d, static_cast<uint32_t>(product >> 32));
  low = hn::Set(d, static_cast<uint32_t>(product));
#else
  const WordVec even = hn::BitCast(d, hn::MulEven(a, hn::Set(d, factor)));
  const WordVec odd = hn::BitCast(d, hn::MulEven(hn::Shuffle2301(a), hn::Set(d, factor)));
  high = hn::OddEven(odd, hn::Shuffle2301(even));
  low = hn::OddEven(hn::Shuffle2301(odd), even);
#endif
}

// One round of Philox4x32 (Salmon et al. 2011).
HWY_INLINE void philox_round(WordVec* words, const std::array<uint32_t, 2>& key) {
  const Words d;
  WordVec high[2];
  WordVec low[2];
  multiply_wide(words[0], 0xD2511F53U, high[0], low[0]);
  multiply_wide(words[2], 0xCD9E8D57U, high[1], low[1]);
  words[0] = hn::Xor3(high[1], words[1], hn::Set(d, key[0]));
  words[1] = low[1];
  words[2] = hn::Xor3(high[0], words[3], hn::Set(d, key[1]));
  words[3] = low[0];
}

template <size_t kCount>
HWY_INLINE FloatVec polynomial(FloatVec x, const float (&highest_first)[kCount]) {
  FloatVec sum = hn::Set(Floats(), highest_first[0]);
  for (size_t i = 1; i < kCount; ++i) {
    sum = hn::Add(hn::Mul(sum, x), hn::Set(Floats(), highest_first[i]));
  }
  return sum;
}

HWY_INLINE FloatVec signed_to_float(WordVec words) {
  return hn::ConvertTo(Floats(), hn::BitCast(hn::RebindToSigned<Words>(), words));
}

HWY_INLINE WordVec load_words(const float* from) {
  return hn::BitCast(Words(), hn::Load(Floats(), from));
}

// Turns a block of words into normal numbers. A pair lies 16 apart, and gives a radius and an
// angle. Each step goes through the whole block, as a long chain would leave the processor waiting.
HWY_INLINE void box_muller(float* HWY_RESTRICT block) {
  const Words dw;
  const Floats d;
  const auto for_each_pair = [&](const auto& step) HWY_ATTR {
    for (size_t i = 0; i < kRandomBlock / 2; i += hn::Lanes(d)) step(i, block + i + i / 16 * 16);
  };
  // The radius is sqrt(-2 ln u), with u = ((word >> 8) + 1) / 2^24.
  HWY_ALIGN float radii[kRandomBlock / 2];
  for_each_pair([&](size_t i, float* pair) HWY_ATTR {
    // Splits 2^24 u into 2^exponent * mantissa, the mantissa between sqrt(1/2) and sqrt(2).
    const WordVec root_half = hn::Set(dw, 0x3F3504F3U);
    const FloatVec scaled =
        signed_to_float(hn::Add(hn::ShiftRight<8>(load_words(pair)), hn::Set(dw, 1)));
    const WordVec bits = hn::Sub(hn::BitCast(dw, scaled), root_half);
    const FloatVec halvings = hn::Sub(hn::Set(d, 24), signed_to_float(hn::ShiftRight<23>(bits)));
    const FloatVec mantissa =
        hn::BitCast(d, hn::Add(hn::And(bits, hn::Set(dw, 0x7FFFFFU)), root_half));
    const FloatVec one = hn::Set(d, 1);
    hn::Store(hn::Div(hn::Sub(one, mantissa), hn::Add(one, mantissa)), d, pair);
    hn::Store(hn::Mul(halvings, hn::Set(d, 2 * std::numbers::ln2_v<float>)), d, radii + i);
  });
  for_each_pair([&](size_t i, float* pair) HWY_ATTR {
    // -2 ln m = 4 atanh((1 - m) / (1 + m))
    const FloatVec s = hn::Load(d, pair);
    const FloatVec series = hn::Mul(s, polynomial(hn::Mul(s, s), {4.F / 7, 4.F / 5, 4.F / 3, 4.F}));
    hn::Store(hn::Sqrt(hn::Add(series, hn::Load(d, radii + i))), d, radii + i);
  });
  // The word, read as signed, is an angle from -pi/2 to pi/2. Its lowest bit mirrors the cosine.
  for_each_pair([&](size_t i, float* pair) HWY_ATTR {
    const WordVec word = load_words(pair + 16);
    const FloatVec angle =
        hn::Mul(signed_to_float(word), hn::Set(d, std::numbers::pi_v<float> * 0x1p-32F));
    const FloatVec square = hn::Mul(angle, angle);
    const FloatVec sine = hn::Mul(
        angle,
        polynomial(square, {-1 / 39916800.F, 1.F / 362880, -1.F / 5040, 1.F / 120, -1.F / 6, 1.F}));
    const FloatVec cosine =
        polynomial(square, {-1.F / 3628800, 1.F / 40320, -1.F / 720, 1.F / 24, -1.F / 2, 1.F});
    const FloatVec mirror = hn::BitCast(d, hn::ShiftLeft<31>(word));
    const FloatVec radius = hn::Load(d, radii + i);
    hn::Store(hn::Mul(radius, hn::Xor(cosine, mirror)), d, pair);
    hn::Store(hn::Mul(radius, sine), d, pair + 16);
  });
}

// Writes words [first, first + kRandomBlock) of the key's sequence to an aligned array, each as
// convert(word). Precondition: kRandomBlock divides `first`.
template <class Convert>
HWY_INLINE void sample_block(const std::array<uint32_t, 2>& key, int64_t first, float* out,
                             const Convert& convert) {
  const Words d;
  // Independent chains hide the latency of the multiplications.
  constexpr int kChains = 4;
  for (int group = 0; group < kRandomBlock / 64; group += kChains) {
    for (int lane = 0; lane < 16; lane += static_cast<int>(hn::Lanes(d))) {
      WordVec words[kChains][4];
      for (int chain = 0; chain < kChains; ++chain) {
        const int64_t counter = (first / 64 + group + chain) * 16 + lane;
        words[chain][0] = hn::Add(hn::Iota(d, 0), hn::Set(d, static_cast<uint32_t>(counter)));
        words[chain][1] = hn::Set(d, static_cast<uint32_t>(counter >> 32));
        words[chain][2] = words[chain][3] = hn::Zero(d);
      }
      for (uint32_t round = 0; round < 10; ++round) {
        for (WordVec* chain : words) {
          philox_round(chain, {key[0] + round * 0x9E3779B9U, key[1] + round * 0xBB67AE85U});
        }
      }
      for (int chain = 0; chain < kChains; ++chain) {
        float* to = out + ptrdiff_t{group + chain} * 64 + lane;
        for (ptrdiff_t i = 0; i < 4; ++i)
          hn::Store(convert(words[chain][i]), Floats(), to + 16 * i);
      }
    }
  }
}

HWY_INLINE void sample_normals(const std::array<uint32_t, 2>& key, int64_t first, float* out) {
  sample_block(key, first, out, [](WordVec word) HWY_ATTR { return hn::BitCast(Floats(), word); });
  box_muller(out);
}

// (word >> 8) / 2^24
HWY_INLINE void sample_uniforms(const std::array<uint32_t, 2>& key, int64_t first, float* out) {
  sample_block(key, first, out, [](WordVec word) HWY_ATTR {
    return hn::Mul(signed_to_float(hn::ShiftRight<8>(word)), hn::Set(Floats(), 0x1p-24F));
  });
}

}  // namespace starfeed::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
