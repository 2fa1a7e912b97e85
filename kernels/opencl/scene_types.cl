// The types of synthetic/shading-inl.h on a device: a work-item has one pixel.

#define SHADING INLINE
#define TABLE __global const

typedef float Real;
typedef uint Bits;

int in_any_lane(int where) { return where; }
Real choose(int where, Real yes, Real no) { return where ? yes : no; }
Bits halved(Bits a) { return a >> 1; }
Bits folded(Bits a) { return a ^ (a >> 15); }
Bits bits_of(Real a) { return as_uint(a); }
Real real_of_bits(Bits a) { return as_float(a); }
Bits whole_bits(Real a) { return as_uint((int)a); }
Real signed_value(Bits a) { return (float)as_int(a); }
