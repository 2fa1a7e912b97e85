// HDF5 is read by a program of its own, because a damaged file can crash or hang the library, which
// also lets only one thread work at a time. This is what that program writes to its stdout.
//
// usage: starfeed_hdf5 FILE DATASET header|values|list|matlab_header|matlab_values
#pragma once

#include <cstdint>

namespace starfeed::hdf5 {

inline constexpr int kMaxAxes = 16;
// In place of a variable's name: the class of each pixel, however the file gives it.
inline constexpr const char* kClassesOfMatlab = "the classes";

// First. `list` answers with a refusal that has a data set's name in each line.
struct Header {
  char refusal[2048];  // What follows the file's name in the error; empty if all is well.
  char type[4];        // As NumPy writes it.
  int32_t axes;
  int64_t shape[kMaxAxes];
  char names[kMaxAxes];  // 0 where there is none.
  double voxel_size[3];
};

// Then, for `values`: each of these is followed by its values, in C order.
struct Block {
  int64_t corner[kMaxAxes];
  int64_t shape[kMaxAxes];
};

}  // namespace starfeed::hdf5
