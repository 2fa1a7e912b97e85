// Every kernel works on a whole batch: the last dimension of its range is the sample.

// A fused multiply-add rounds differently from the CPU back end.
#pragma OPENCL FP_CONTRACT OFF

#define KERNEL __kernel __attribute__((reqd_work_group_size(kGroupSize, 1, 1))) void

typedef __global const int* Tables;
typedef __global const struct PatchTable* Patch;
typedef __global const struct SampleTable* Sample;

Sample sample_table(Tables tables, size_t sample) { return (Sample)((Patch)tables + 1) + sample; }

__global const float* floats_at(Tables tables, int at) {
  return (__global const float*)(tables + at);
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
