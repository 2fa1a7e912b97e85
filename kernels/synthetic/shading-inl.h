// What a pixel of a Scene shows. Both back ends compile this text: a Real is a vector of pixels on
// the CPU (lanes-inl.h), and one float in OpenCL (opencl/scene_types.cl).
//
// It only adds, multiplies and compares, which every device rounds alike. So the labels are the
// same everywhere.
// NOLINTBEGIN(readability-uppercase-literal-suffix)

struct Position {
  Real z, y, x;
};

// What the objects have left at a pixel.
struct Nearest {
  Real depth;   // Below the surface of the cell that it is deepest in. Negative outside.
  Real second;  // The same for the next cell.
  Real core;    // 0 at the surface of the first cell's ellipsoid, and 1 at its centre.
  Real label, level, rim, grain, sharpness;
  Real ghosts, debris;
};

SHADING Real within_unit(Real x) { return fmin(fmax(x, 0.0f), 1.0f); }

// Rises smoothly from 0 at 0 to 1 at 1.
SHADING Real ramp(Real x) {
  const Real t = within_unit(x);
  return t * t * (3.0f - 2.0f * t);
}

SHADING Real between(Real from, Real to, Real share) { return from + (to - from) * share; }

// Newton's method from a guess by the exponent, to five digits. Precondition: x > 0.
SHADING Real inverse_root(Real x) {
  Real y = real_of_bits(0x5F375A86u - halved(bits_of(x)));
  y = y * (1.5f - 0.5f * x * y * y);
  return y * (1.5f - 0.5f * x * y * y);
}

SHADING Real along(TABLE float* axis, struct Position at) {
  return axis[0] * at.z + axis[1] * at.y + axis[2] * at.x;
}

SHADING Real lattice_value(Bits hash) { return signed_value(folded(hash) * 0x2C1B3C6Du); }

SHADING Real lattice_plane(Bits z, Bits y, Bits x, Real down, Real across) {
  const Bits right = x + 0x9E3779B1u;
  const Bits top = z ^ y;
  const Bits bottom = z ^ (y + 0x85EBCA77u);
  return 0x1p-31f *
         between(between(lattice_value(top ^ x), lattice_value(top ^ right), across),
                 between(lattice_value(bottom ^ x), lattice_value(bottom ^ right), across), down);
}

// Value noise: random values at the points of a lattice, interpolated between them.
SHADING Real scene_field(TABLE struct SceneTable* scene, int which, struct Position at) {
  TABLE struct SceneField* field = &scene->fields[which];
  if (field->seed == 0) return 0.0f;
  const Real y = along(field->rows[1], at) + field->rows[1][3];
  const Real x = along(field->rows[2], at) + field->rows[2][3];
  const Bits row = whole_bits(floor(y)) * 0x85EBCA77u;
  const Bits column = whole_bits(floor(x)) * 0x9E3779B1u;
  const Real down = ramp(y - floor(y));
  const Real across = ramp(x - floor(x));
  if (scene->is_flat) return lattice_plane(field->seed, row, column, down, across);
  const Real z = along(field->rows[0], at) + field->rows[0][3];
  const Bits plane = whole_bits(floor(z)) * 0xC2B2AE3Du + field->seed;
  return between(lattice_plane(plane, row, column, down, across),
                 lattice_plane(plane + 0xC2B2AE3Du, row, column, down, across), ramp(z - floor(z)));
}

SHADING struct Position warped_position(TABLE struct SceneTable* scene, Real z, Real y, Real x) {
  const struct Position at = {z * scene->spacing[0], y * scene->spacing[1], x * scene->spacing[2]};
  struct Position moved = at;
  if (!scene->is_flat) moved.z = at.z + scene->warp * scene_field(scene, kWarpZ, at);
  moved.y = at.y + scene->warp * scene_field(scene, kWarpY, at);
  moved.x = at.x + scene->warp * scene_field(scene, kWarpX, at);
  return moved;
}

SHADING struct Nearest no_object(TABLE struct SceneTable* scene) {
  const struct Nearest nothing = {-scene->reach, -scene->reach, 0.0f, 0.0f, 0.0f,
                                  0.0f,          0.0f,          1.0f, 0.0f, 0.0f};
  return nothing;
}

// `at` is along the object's axes.
SHADING Real depth_in_arm(TABLE struct SceneArm* arm, struct Position at) {
  const Real ahead = along(arm->direction, at);
  const Real foot = fmin(fmax(ahead, 0.0f), arm->length);
  const Real square = at.z * at.z + at.y * at.y + at.x * at.x + foot * (foot - 2.0f * ahead);
  const Real positive = fmax(square, 1e-6f);
  return arm->radius + arm->widening * foot - positive * inverse_root(positive);
}

// The caller has checked the object's planes and rows. `column` is the pixel's own.
SHADING struct Nearest add_object(struct Nearest so_far, TABLE struct SceneObject* object,
                                  TABLE struct SceneArm* arms, struct Position at, Real column) {
  const struct Position offset = {at.z - object->centre[0], at.y - object->centre[1],
                                  at.x - object->centre[2]};
  const Real length = along(object->axes[0], offset);
  const struct Position own = {length,
                               along(object->axes[1], offset) + object->bend * length * length,
                               along(object->axes[2], offset)};
  TABLE float* scale = object->inverse_radii;
  const Real u = own.z * scale[0];
  const Real v = own.y * scale[1] * (1.0f + object->taper * fmin(fmax(u, -1.0f), 1.0f));
  const Real w = own.x * scale[2];
  const Real square = u * u + v * v + w * w + 1e-6f;
  const Real radius = square * inverse_root(square);
  const Real slope = u * u * (scale[0] * scale[0]) + v * v * (scale[1] * scale[1]) +
                     w * w * (scale[2] * scale[2]) + 1e-12f;
  // The first-order distance to the surface. It has no limit at the centre, so it is capped there.
  Real depth = fmin((1.0f - radius) * radius * inverse_root(slope),
                    fmax(object->least_radius * (1.0f - square), 0.0f));
  for (int i = 0; i < object->arm_count; ++i) {
    const Real in_arm = depth_in_arm(arms + object->first_arm + i, own);
    const Real web = fmax(object->webbing - fabs(depth - in_arm), 0.0f);
    depth = fmax(depth, in_arm) + web * web * (0.25f * object->inverse_webbing);
  }
  depth = choose(column < (float)object->lo[2], -1e9f, depth);
  depth = choose(column < (float)object->hi[2], depth, -1e9f);

  struct Nearest now = so_far;
  if (object->label == 0) {
    const Real amount = object->level * ramp(depth * object->sharpness + 0.5f);
    if (object->layer == kGhostLayer) now.ghosts = now.ghosts + amount;
    if (object->layer == kDebrisLayer) now.debris = fmax(now.debris, amount);
    return now;
  }
  now.depth = fmax(so_far.depth, depth);
  now.second = fmax(so_far.second, fmin(so_far.depth, depth));
  now.core = choose(so_far.depth < depth, fmax(1.0f - radius, 0.0f), so_far.core);
  now.label = choose(so_far.depth < depth, (float)object->label, so_far.label);
  now.level = choose(so_far.depth < depth, object->level, so_far.level);
  now.rim = choose(so_far.depth < depth, object->rim, so_far.rim);
  now.grain = choose(so_far.depth < depth, object->grain, so_far.grain);
  now.sharpness = choose(so_far.depth < depth, object->sharpness, so_far.sharpness);
  return now;
}

// Fills in the layers, and returns the label.
SHADING Real shade(TABLE struct SceneTable* scene, struct Nearest cell, struct Position at,
                   Real* layers) {
  const Real fine = scene_field(scene, kFineGrain, at);
  const Real coarse = scene_field(scene, kCoarseGrain, at);
  const Real edge_field = scene_field(scene, kEdgeField, at);
  const Real large = scene_field(scene, kLargeField, at);
  const Real grain = between(coarse, fine, scene->fine_share);
  const Real variation = fmax(1.0f + scene->edge_variation * edge_field, 0.0f);

  const Real depth = cell.depth + scene->roughness * coarse;
  const Real inside = ramp((depth - scene->inset) * cell.sharpness + 0.5f);
  const Real to_neighbour = 0.5f * (cell.depth - cell.second);
  const Real to_edge = fmin(depth - scene->inset, to_neighbour);
  const Real from_edge = 1.0f - within_unit(fmin(depth, to_neighbour + scene->overlap * depth) *
                                            scene->rise_sharpness);
  const Real profile = between(1.0f, scene->step * variation, from_edge * from_edge) +
                       scene->dome * ramp(cell.core * 1.3f);
  const Real seam = 1.0f - scene->seam * (1.0f - ramp(to_neighbour * scene->seam_sharpness));
  const Real overlap = 1.0f + scene->overlap * ramp(cell.second * cell.sharpness + 0.5f);
  const Real amount = cell.level * inside * seam;
  layers[kBodyLayer] = amount * overlap * profile * fmax(1.0f + cell.grain * grain, 0.05f);
  layers[kRimLayer] = cell.rim * inside * (1.0f - ramp(to_edge * scene->rim_sharpness)) *
                      variation * (1.0f + 0.5f * grain);
  layers[kSpotLayer] = amount * ramp((cell.core - scene->spots_within) * 5.0f) *
                       ramp((scene_field(scene, kSpotField, at) - scene->spots_above) * 3.5f);
  layers[kNucleusLayer] = amount * ramp((cell.core - scene->nucleus_within) * 12.0f);

  const Real near = within_unit(1.0f + cell.depth * scene->reach_sharpness);
  const Real shown = 1.0f - scene->hiding * inside;
  const Real fibres = scene_field(scene, kFibreField, at);
  const Real tissue = shown * (1.0f - scene->clearing * ramp(near * 1.5f) * (1.0f - inside)) *
                      ramp((large + 0.25f * edge_field + 0.1f * fibres - scene->tissue_above) *
                           scene->tissue_sharpness);
  const Real texture = 1.0f + scene->tissue_fibres * fibres + scene->tissue_grain * grain;
  const Real ridge = fabs(scene_field(scene, kRidgeField, at)) * scene->ridge_sharpness;
  const Real speck = scene_field(scene, kSpeckField, at) + 0.2f * fine + 0.25f * edge_field;
  layers[kAroundLayer] = near * near * (1.0f - inside) * fmax(texture, 0.0f);
  layers[kTissueLayer] = tissue * fmax(texture + 0.5f * edge_field, 0.0f);
  const Real wall = scene->walls * (1.0f - inside) * (1.0f - ramp(0.6f * to_neighbour)) *
                    ramp(cell.depth + scene->reach);
  layers[kRidgeLayer] = shown * fmax(1.0f - ramp(ridge), wall) * ramp(0.5f + edge_field + large);
  layers[kSpeckLayer] = shown * ramp((speck - scene->specks_above) * scene->speck_sharpness);
  layers[kHazeLayer] = 0.5f + 0.5f * large;
  layers[kGhostLayer] = cell.ghosts * shown * (1.0f + 0.4f * grain);
  layers[kDebrisLayer] =
      cell.debris * (1.0f - inside) * fmax(1.0f + scene->debris_grain * grain, 0.0f);
  return choose(0.0f < depth, cell.label, 0.0f);
}

SHADING Real mix_layers(TABLE struct SceneTable* scene, TABLE float* weights, const Real* layers) {
  Real sum = 0.0f;
  for (int layer = 0; layer < kLayerCount; ++layer) sum = sum + weights[layer] * layers[layer];
  if (!scene->absorbs) return sum;
  // Beer and Lambert's law, with (1 + x / 8) ^ -8 for exp(-x).
  Real light = inverse_root(1.0f + 0.125f * fmax(sum, 0.0f));
  for (int i = 0; i < 4; ++i) light = light * light;
  return light;
}

// NOLINTEND(readability-uppercase-literal-suffix)
