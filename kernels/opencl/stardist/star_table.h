// What StarDist's kernels know, as a list among the launch's tables. It is C, as kernel_params.h
// is.
#ifndef STARFEED_OPENCL_STAR_TABLE_H
#define STARFEED_OPENCL_STAR_TABLE_H

struct StarTable {
  int patch[3];
  int crop[3];
  int grid[3];
  int points[3];      // The cropped patch divided by the grid.
  int field[3];       // The shape that the distance transform works on...
  int field_step[3];  // ...and the patch's pixels for each of its own.
  int dimensions;
  int ray_count;
  int mark_words;          // Of one bit per point, in whole work-groups.
  int has_high;            // Whether a ray may take more than 255 steps.
  int class_pixels_at[3];  // int [point]
  int rays_at;             // float [ray][3]
  int costs_at[3];         // float [n]: the squared length of n pixels
};

// What the device reports of each sample.
struct SampleCounts {
  unsigned foreground;
  unsigned is_wide;  // Whether any ray took more than 255 steps.
  unsigned before;   // The foreground of the samples before it...
  unsigned total;    // ...and of all.
};

#ifdef __OPENCL_VERSION__
typedef __global const struct StarTable* Star;
#endif

#endif
