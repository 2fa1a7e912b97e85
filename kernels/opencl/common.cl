// Unless it says otherwise, a kernel works on a whole batch: the last dimension of its range is the
// sample.

// A fused multiply-add rounds differently from the CPU back end.
#pragma OPENCL FP_CONTRACT OFF

#define KERNEL __kernel __attribute__((reqd_work_group_size(kGroupSize, 1, 1))) void

// An array stays in registers only if each index into it is a constant, and no call takes it.
#ifdef __OPTIMIZE__
#define INLINE __attribute__((always_inline))
#else
#define INLINE  // Oclgrind cannot run what inlining leaves behind.
#endif
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)

// Where `results` has an array. A place is in bytes.
#define RESULT(type, place) ((__global type*)(results + (place)))

// As in plan/labels.h.
enum { kPaddingLabel = -2, kCutMark = 1 << 30, kHoleMark = 1 << 29 };

int marks_of(int label) { return label > 0 ? label & (kCutMark | kHoleMark) : 0; }
int without_mark(int label) { return label - marks_of(label); }

typedef __global const int* Ints;
typedef __global const struct PatchTable* Patch;  // It starts the tables.
typedef __global const struct SampleTable* Sample;
typedef __global const struct OpTable* Op;

Ints ints_at(Patch patch, int at) { return (Ints)patch + at; }
__global const float* floats_at(Patch patch, int at) { return (__global const float*)patch + at; }
Op op_table(Patch patch, size_t op) { return (Op)ints_at(patch, patch->ops_at) + op; }

Sample sample_table(Patch patch, size_t sample) {
  return (Sample)ints_at(patch, patch->samples_at) + sample;
}

int volume_of(__global const int* shape) { return shape[0] * shape[1] * shape[2]; }

int flatten(__global const int* shape, int z, int y, int x) {
  return (z * shape[1] + y) * shape[2] + x;
}

void unflatten(__global const int* shape, int index, int* position) {
  position[2] = index % shape[2];
  position[1] = index / shape[2] % shape[1];
  position[0] = index / shape[2] / shape[1];
}

int mirror(int position, int size) {
  if (position >= 0 && position < size) return position;
  if (size == 1) return 0;
  const int period = 2 * (size - 1);
  const int folded = (int)abs(position) % period;
  return folded < size ? folded : period - folded;
}

// To kLargestValue.
float saturated(float value) { return fmin(fmax(value, -1e15f), 1e15f); }
