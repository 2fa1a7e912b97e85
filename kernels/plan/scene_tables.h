// The numbers of a generated picture. It is C, read by both the host and the device.
//
// Triples are (z, y, x). Lengths are in pixels of the finest axis, from the patch's first pixel.
#ifndef STARFEED_SCENE_TABLES_H
#define STARFEED_SCENE_TABLES_H

// A band is so many planes and rows of the patch. Each has a list of the objects that reach it.
enum { kBandPlanes = 4, kBandRows = 8 };

// Smooth random functions of the position, from -1 to 1.
enum {
  kWarpZ,  // These three move the position, which makes all outlines lobed or wavy.
  kWarpY,
  kWarpX,
  kFineGrain,
  kCoarseGrain,
  kSpotField,
  kEdgeField,  // Varies the strength of an outline along it.
  kLargeField,
  kFibreField,
  kRidgeField,
  kSpeckField,
  kFieldCount
};

// A channel is a weighted sum of these.
enum {
  kBodyLayer,
  kRimLayer,
  kSpotLayer,     // Nucleoli and organelles.
  kNucleusLayer,  // The middle of a whole cell.
  kAroundLayer,   // Glow or cytoplasm, which fades away from each cell.
  kTissueLayer,
  kRidgeLayer,  // Wavy fibres and walls.
  kSpeckLayer,
  kHazeLayer,
  kGhostLayer,  // These two have the objects without a label.
  kDebrisLayer,
  kLayerCount
};

struct SceneField {
  float rows[3][4];  // From a position and 1 to the lattice of random values.
  unsigned seed;     // With 0, the field is 0.
};

// A cone with round ends, from an object's centre. Its direction is along the object's axes.
struct SceneArm {
  float direction[3];
  float length;
  float radius;
  float widening;  // Of the radius, by each unit of length.
};

// An ellipsoid and its arms, bent along its first axis.
struct SceneObject {
  int lo[3];  // The pixels that it can change.
  int hi[3];
  float centre[3];
  float axes[3][3];
  float inverse_radii[3];
  float least_radius;
  float bend;
  float taper;
  float webbing;  // Fills the corners between the arms.
  float inverse_webbing;
  int first_arm;
  int arm_count;
  int label;  // Or 0, and then it adds its level to its layer.
  int layer;
  float level;
  float rim;
  float grain;
  float sharpness;  // 1 / the width of its edge.
};

// Each "sharpness" is 1 / a width.
struct SceneTable {
  int is_flat;
  int channels;  // The first so many are rendered. Ops must set the others.
  float spacing[3];
  struct SceneField fields[kFieldCount];
  float warp;
  float roughness;
  float reach;  // How far outside an object it still has an effect.
  float reach_sharpness;
  float inset;  // From an object's outline to its visible edge.
  float step;   // The body's value at the edge, from where it rises to 1.
  float rise_sharpness;
  float dome;
  float edge_variation;
  float fine_share;  // Of the grain.
  float seam;        // Darkens the line between two cells that touch.
  float seam_sharpness;
  float overlap;  // Adds two cells up where they lie on each other.
  float rim_sharpness;
  float spots_above;
  float spots_within;  // These two are shares of the way from the edge to the centre.
  float nucleus_within;
  float tissue_above;
  float tissue_sharpness;
  float tissue_fibres;
  float tissue_grain;
  float clearing;  // Of the tissue around each cell.
  float hiding;    // Of the background by a cell.
  float ridge_sharpness;
  float walls;  // Adds a ridge around the cytoplasm of each cell.
  float specks_above;
  float speck_sharpness;
  float debris_grain;
  int absorbs;  // The sum is an optical density, and the channel is the light that passes.
};

#endif
