// Included once per instruction set, after highway.h, so it has no include guard.

#include <hwy/highway.h>

#if HWY_TARGET != HWY_SCALAR
HWY_BEFORE_NAMESPACE();
namespace starfeed::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// `rows` has one vector for each lane of a 128-bit block. Transposes the square in each block.
template <class D, size_t kSide>
HWY_INLINE void transpose_squares(D d, hn::Vec<D> (&rows)[kSide]) {
  static_assert(kSide * sizeof(hn::TFromD<D>) == 16);
#pragma GCC unroll 4
  for (size_t round = 1; round < kSide; round *= 2) {
    hn::Vec<D> mixed[kSide];
    for (size_t i = 0; i < kSide / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(d, rows[i], rows[i + kSide / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(d, rows[i], rows[i + kSide / 2]);
    }
    for (size_t i = 0; i < kSide; ++i) rows[i] = mixed[i];
  }
}

}  // namespace starfeed::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
