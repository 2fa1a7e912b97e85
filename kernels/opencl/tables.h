// What the kernels know about a launch. It is C, read by both the host and the device.
//
// The tables are one array of 32-bit words: a PatchTable, a SampleTable per sample, and the lists
// that their `..._at` fields point to. Triples are (z, y, x).
#ifndef STARFEED_OPENCL_TABLES_H
#define STARFEED_OPENCL_TABLES_H

enum {
  kGroupSize = 128,  // Of every work-group.
  // A source is resident as tiles of 2^14 pixels. Each byte of a pixel takes one page of 2^14
  // bytes.
  kTileBits = 14,
};

// In the order of PixelPointer's types.
enum { kUint8, kInt8, kUint16, kInt16, kFloat32 };

enum { kScaleShift, kGaussianNoise };

struct PatchTable {
  int patch[3];
  int grid[3];
  int cells[3];       // The patch divided by the grid.
  int field[3];       // The shape that the distance transform works on...
  int field_step[3];  // ...and the patch's pixels for each of its own.
  int dimensions;
  int channels;
  int ray_count;
  int mark_words;   // Of one bit per cell, in whole work-groups.
  int has_high;     // Whether a ray can take more than 255 steps.
  int fresh_at;     // int [uploaded page]: where it belongs
  int rays_at;      // float [ray][3]
  int costs_at[3];  // float [n]: the squared length of n pixels
};

struct SampleTable {
  int shape[3];
  int origin[3];
  int source_axis[3];
  int reversed[3];
  int ignores_border;
  int pixel_type;
  int label_bytes;
  int object_count;
  int tile_bits[3];
  int first_tile[3];  // Of the box of tiles that the window touches.
  int tile_count[3];
  int pixel_pages;       // A tile's pages hold its pixels, then its labels.
  int pages_at;          // int [tile][page]
  int normalization_at;  // float [channel][offset, range]
  int ops_at;            // OpTable [op_count]
  int op_count;
  int first_maximum;  // In the buffer of the objects' maxima.
};

struct OpTable {
  int kind;
  float first;   // Scale, or sigma.
  float second;  // Shift.
  unsigned key[2];
};

// What the device reports of each sample.
struct SampleCounts {
  unsigned foreground;
  unsigned is_wide;  // Whether any ray took more than 255 steps.
};

#endif
