// The types of shading-inl.h on the CPU: Highway's vectors, to which a plain number converts.
//
// Included once per instruction set, after highway.h, so it has no include guard.

#include <hwy/highway.h>

#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace starfeed::synthetic::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;
using Words = hn::RebindToUnsigned<Floats>;
using Integers = hn::RebindToSigned<Floats>;

// NOLINTBEGIN(google-explicit-constructor)
template <class Tag>
struct Lanes {
  Lanes() = default;
  HWY_INLINE Lanes(hn::TFromD<Tag> all) : values(hn::Set(Tag(), all)) {}
  HWY_INLINE Lanes(hn::Vec<Tag> each) : values(each) {}

  hn::Vec<Tag> values;
};
// NOLINTEND(google-explicit-constructor)

using Real = Lanes<Floats>;
using Bits = Lanes<Words>;

HWY_INLINE Real operator+(Real a, Real b) { return hn::Add(a.values, b.values); }
HWY_INLINE Real operator-(Real a, Real b) { return hn::Sub(a.values, b.values); }
HWY_INLINE Real operator*(Real a, Real b) { return hn::Mul(a.values, b.values); }
HWY_INLINE hn::Mask<Floats> operator<(Real a, Real b) { return hn::Lt(a.values, b.values); }
HWY_INLINE Real fmin(Real a, Real b) { return hn::Min(a.values, b.values); }
HWY_INLINE Real fmax(Real a, Real b) { return hn::Max(a.values, b.values); }
HWY_INLINE Real fabs(Real a) { return hn::Abs(a.values); }
HWY_INLINE Real floor(Real a) { return hn::Floor(a.values); }
HWY_INLINE bool in_any_lane(hn::Mask<Floats> where) { return !hn::AllFalse(Floats(), where); }
HWY_INLINE Real choose(hn::Mask<Floats> where, Real yes, Real no) {
  return hn::IfThenElse(where, yes.values, no.values);
}

HWY_INLINE Bits operator+(Bits a, Bits b) { return hn::Add(a.values, b.values); }
HWY_INLINE Bits operator-(Bits a, Bits b) { return hn::Sub(a.values, b.values); }
HWY_INLINE Bits operator*(Bits a, Bits b) { return hn::Mul(a.values, b.values); }
HWY_INLINE Bits operator^(Bits a, Bits b) { return hn::Xor(a.values, b.values); }
HWY_INLINE Bits halved(Bits a) { return hn::ShiftRight<1>(a.values); }
HWY_INLINE Bits folded(Bits a) { return a ^ Bits(hn::ShiftRight<15>(a.values)); }

HWY_INLINE Bits bits_of(Real a) { return hn::BitCast(Words(), a.values); }
HWY_INLINE Real real_of_bits(Bits a) { return hn::BitCast(Floats(), a.values); }
HWY_INLINE Bits whole_bits(Real a) {
  return hn::BitCast(Words(), hn::ConvertTo(Integers(), a.values));
}
HWY_INLINE Real signed_value(Bits a) {
  return hn::ConvertTo(Floats(), hn::BitCast(Integers(), a.values));
}

}  // namespace starfeed::synthetic::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
