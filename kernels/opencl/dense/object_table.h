// What the device finds of a patch's objects. It is C, as kernel_params.h is.
#ifndef STARFEED_OPENCL_OBJECT_TABLE_H
#define STARFEED_OPENCL_OBJECT_TABLE_H

enum {
  kStepsBetweenChecks = 64,
  // Of one kernel, which a GPU with a display would abort if it ran for seconds.
  kStepsAtOnce = 2 * kStepsBetweenChecks,
};

// For each of a sample's labels, at its first_object.
struct ObjectTable {
  int lo[3];
  int hi[3];
  int pixels;
  unsigned sums[3][2];  // Of the pixels' places: the low word, and the high one.
  int has_settled;      // Its heat.
  int list_end;         // Of its pixels in the sample's list, as far as they are listed.
};

// For each sample.
struct DiffusionTable {
  int steps;
  int objects;  // That the patch has.
  int pixels;
};

#endif
