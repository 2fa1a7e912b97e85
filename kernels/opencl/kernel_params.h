// What the kernels know about a launch. It is C, read by both the host and the device.
//
// The tables are one array of 32-bit words: a PatchTable, and the lists that `..._at` fields point
// to. Triples are (z, y, x).
#ifndef STARFEED_OPENCL_TABLES_H
#define STARFEED_OPENCL_TABLES_H

enum {
  kGroupSize = 128,  // Of every work-group.
  kSumParts = 32,    // The work-groups that add up one channel.
  // A source is resident as tiles of 2^14 pixels. Each byte of a pixel takes one page of 2^14
  // bytes.
  kTileBits = 14,
};

// In the order of PixelPointer's types.
enum { kUint8, kInt8, kUint16, kInt16, kFloat32 };

// The ops of intensity_ops.h, with what their OpTable holds.
enum {
  kScaleShift,     // first, second
  kGaussianNoise,  // first, key
  kShotNoise,      // first, key
  kImpulseNoise,   // first: low; second: high; third: share; key
  kPower,          // first
  kClip,           // first, second
  kFill,           // first; the box at triple, of shape
  kGain,           // shape: points; lists: weights per axis, and values
  kContrast,       // first
  kStretch,        // first: low; second: high; third: the least range; triple: from, and the probes
  kBlur,           // first: mix; shape and lists: taps per axis
  kCoarsen,        // first: 1; shape: bins
  kWideBlur,       // as kBlur; triple: the transform's shape
  kConvolution,    // first: 1; shape and the last list: the kernel; triple: the transform's shape
  kColourMatrix,   // triple: channels; the last list: the matrix
  kDensityMatrix,  // as kColourMatrix; first: the darkest value
};

// A Scene starts with these words. Each says where a list is, counted from that start.
enum {
  kSceneTableList,
  kObjectList,
  kArmList,
  kWeightList,
  kBandStartList,
  kBandObjectList,
  kSceneListCount
};

struct PatchTable {
  int shape[3];
  int pixels;
  int dimensions;
  int channels;
  int samples_at;  // SampleTable [sample]
  int ops_at;      // OpTable [op]
  int fresh_at;    // int [uploaded page]: where it belongs
};

struct SampleTable {
  int is_generated;
  int scene_at;
  int shape[3];
  int origin[3];
  int source_axis[3];
  int reversed[3];
  int ignores_border;
  int is_warped;
  int box_origin[3];  // Of a warp's footprint.
  int box_shape[3];
  float frequency[3];  // Of the box's reflections.
  float rows[3][4];    // Geometry::Rows.
  int displacement_count;
  int displacements_at;  // int [field]: its slot
  int is_nearest;
  int tap_count;
  int taps_at;  // float [tap][axis]
  int pixel_type;
  int label_bytes;
  int object_count;
  int highest_label;
  int cut_mark;
  int hole_mark;
  int padding_label;
  int copy_count;  // Or -1, without Reflections.
  int copies_at;   // Reflections::Copy
  int tile_bits[3];
  int first_tile[3];  // Of the box of tiles that the window touches.
  int tile_count[3];
  int pixel_pages;       // A tile's pages hold its pixels, then its labels.
  int pages_at;          // int [tile][page]
  int normalization_at;  // float [channel][offset, range]
  int first_object;      // In a list of all samples' labels, from 0 to highest_label.
};

struct OpTable {
  int kind;
  int sample;
  int channel;
  float first;
  float second;
  float third;
  unsigned key[2];
  int shape[3];
  int triple[3];
  int lists_at[4];  // float
};

#endif
