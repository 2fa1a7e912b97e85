// What the device finds of a patch's objects. It is C, as kernel_params.h is.
#ifndef STARFEED_OPENCL_OBJECT_TABLE_H
#define STARFEED_OPENCL_OBJECT_TABLE_H

enum {
  kStepsBetweenChecks = 64,
  // Of one kernel, which a GPU with a display would abort if it ran for seconds.
  kStepsAtOnce = 2 * kStepsBetweenChecks,
  // A work-group would take longer over one step of a larger object than a launch takes.
  kLargestForOneGroup = 2048,
};

// For each of a sample's labels, at its first_object.
struct ObjectTable {
  int lo[3];
  int hi[3];
  int pixels;
  unsigned sums[3][2];  // Of the pixels' places: the low word, and the high one.
  int centre;           // The pixel that its heat spreads from.
  int last_moved[2];    // The latest checks at which its heat still moved: an even and an odd one.
  int list_end;         // Of its pixels in the sample's list, as far as they are listed.
};

// For each sample.
struct DiffusionTable {
  int steps;
  int objects;       // That the patch has.
  int large_pixels;  // They start the sample's list, and those of the small objects end it.
  int small_pixels;
};

#endif
