// What a pixel of a Scene shows. Both back ends compile this text: a Real is a vector of pixels on
// the CPU (lanes-inl.h), and one float in OpenCL (opencl/scene_types.cl).
//
// It only adds, multiplies and compares, which every device rounds alike. So the labels are the
// same everywhere.
// NOLINTBEGIN(readability-uppercase-literal-suffix)

struct Position {
  Real z, y, x;
};

// What changes slowly is computed for every so many rows, and interpolated between them.
enum { kCoarseRows = 4 };
struct ScenePlace {
  struct Position at;  // Warped.
  Real edge, large;    // Those two fields.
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

SHADING Real eased(Real t) { return t * t * (3.0f - (t + t)); }

// Rises smoothly from 0 at 0 to 1 at 1.
SHADING Real ramp(Real x) { return eased(within_unit(x)); }

SHADING Real between(Real from, Real to, Real share) { return from + (to - from) * share; }

// One step of Newton's method from a guess by the exponent, to three digits (Kadlec 2010).
// Precondition: x > 0.
SHADING Real inverse_root(Real x) {
  const Real y = real_of_bits(0x5F1FFFF9u - halved(bits_of(x)));
  return 0.703952253f * y * (2.38924456f - x * y * y);
}

// `flat`, here and below, is the scene's is_flat. The CPU passes a constant, and so skips Z.
SHADING Real along(int flat, TABLE float* axis, struct Position at) {
  const Real in_plane = axis[1] * at.y + axis[2] * at.x;
  if (flat) return in_plane;
  return in_plane + axis[0] * at.z;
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
SHADING Real scene_field(int flat, TABLE struct SceneTable* scene, int which, struct Position at) {
  TABLE struct SceneField* field = &scene->fields[which];
  if (field->seed == 0) return 0.0f;
  const Real y = along(flat, field->rows[1], at) + field->rows[1][3];
  const Real x = along(flat, field->rows[2], at) + field->rows[2][3];
  const Bits row = whole_bits(floor(y)) * 0x85EBCA77u;
  const Bits column = whole_bits(floor(x)) * 0x9E3779B1u;
  const Real down = eased(y - floor(y));
  const Real across = eased(x - floor(x));
  if (flat) return lattice_plane(field->seed, row, column, down, across);
  const Real z = along(flat, field->rows[0], at) + field->rows[0][3];
  const Bits plane = whole_bits(floor(z)) * 0xC2B2AE3Du + field->seed;
  return between(lattice_plane(plane, row, column, down, across),
                 lattice_plane(plane + 0xC2B2AE3Du, row, column, down, across),
                 eased(z - floor(z)));
}

// Of a pixel in one of the rows that kCoarseRows divides.
SHADING struct ScenePlace place_at(int flat, TABLE struct SceneTable* scene, Real z, Real y,
                                   Real x) {
  const struct Position at = {z * scene->spacing[0], y * scene->spacing[1], x * scene->spacing[2]};
  struct ScenePlace place = {at, scene_field(flat, scene, kEdgeField, at),
                             scene_field(flat, scene, kLargeField, at)};
  if (!flat) place.at.z = at.z + scene->warp * scene_field(flat, scene, kWarpZ, at);
  place.at.y = at.y + scene->warp * scene_field(flat, scene, kWarpY, at);
  place.at.x = at.x + scene->warp * scene_field(flat, scene, kWarpX, at);
  return place;
}

SHADING struct ScenePlace place_between(struct ScenePlace above, struct ScenePlace below, int y) {
  const float share = (float)(y % kCoarseRows) * (1.0f / (float)kCoarseRows);
  const struct ScenePlace place = {
      {between(above.at.z, below.at.z, share), between(above.at.y, below.at.y, share),
       between(above.at.x, below.at.x, share)},
      between(above.edge, below.edge, share),
      between(above.large, below.large, share)};
  return place;
}

SHADING struct Nearest no_object(TABLE struct SceneTable* scene) {
  const struct Nearest nothing = {-scene->reach, -scene->reach, 0.0f, 0.0f, 0.0f,
                                  0.0f,          0.0f,          1.0f, 0.0f, 0.0f};
  return nothing;
}

// `at` is along the object's axes, and `square` is that of its length.
SHADING Real depth_in_arm(int flat, TABLE struct SceneArm* arm, Real square, struct Position at) {
  Real ahead = arm->direction[0] * at.z + arm->direction[1] * at.y;
  if (!flat) ahead = ahead + arm->direction[2] * at.x;
  const Real foot = fmin(fmax(ahead, 0.0f), arm->length);
  const Real away = fmax(square + foot * (foot - (ahead + ahead)), 1e-6f);
  return arm->radius + arm->widening * foot - away * inverse_root(away);
}

// The caller has checked the object's planes and rows. `column` is the pixel's own.
SHADING struct Nearest add_object(int flat, struct Nearest so_far, TABLE struct SceneObject* object,
                                  TABLE struct SceneArm* arms, struct Position at, Real column) {
  const struct Position offset = {at.z - object->centre[0], at.y - object->centre[1],
                                  at.x - object->centre[2]};
  const Real length = along(flat, object->axes[0], offset);
  const struct Position own = {
      length, along(flat, object->axes[1], offset) + object->bend * length * length,
      along(flat, object->axes[2], offset)};
  TABLE float* scale = object->inverse_radii;
  const Real u = own.z * scale[0];
  const Real v = own.y * scale[1] * (1.0f + object->taper * fmin(fmax(u, -1.0f), 1.0f));
  Real square = u * u + v * v + 1e-6f;
  Real slope = u * u * (scale[0] * scale[0]) + v * v * (scale[1] * scale[1]) + 1e-12f;
  Real from_centre = own.z * own.z + own.y * own.y;
  if (!flat) {
    const Real w = own.x * scale[2];
    square = square + w * w;
    slope = slope + w * w * (scale[2] * scale[2]);
    from_centre = from_centre + own.x * own.x;
  }
  const Real radius = square * inverse_root(square);
  // The first-order distance to the surface. It has no limit at the centre, so it is capped there.
  Real depth = fmin((1.0f - radius) * radius * inverse_root(slope),
                    fmax(object->least_radius * (1.0f - square), 0.0f));
  for (int i = 0; i < object->arm_count; ++i) {
    const Real in_arm = depth_in_arm(flat, arms + object->first_arm + i, from_centre, own);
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

// The layers of the cells. `inside` is how much of the pixel a cell covers.
SHADING void shade_cell(int flat, TABLE struct SceneTable* scene, struct Nearest cell,
                        struct ScenePlace place, Real depth, Real inside, Real grain,
                        Real* layers) {
  const Real variation = fmax(1.0f + scene->edge_variation * place.edge, 0.0f);
  const Real to_neighbour = 0.5f * (cell.depth - cell.second);
  const Real to_edge = fmin(depth - scene->inset, to_neighbour);
  const Real from_edge = 1.0f - within_unit(fmin(depth, to_neighbour + scene->overlap * depth) *
                                            scene->rise_sharpness);
  const Real profile = between(1.0f, scene->step * variation, from_edge * from_edge) +
                       scene->dome * ramp(cell.core * 1.3f);
  const Real seam = 1.0f - scene->seam * (1.0f - ramp(to_neighbour * scene->seam_sharpness));
  const Real overlap = 1.0f + scene->overlap * within_unit(cell.second * cell.sharpness + 0.5f);
  const Real amount = cell.level * inside * seam;
  layers[kBodyLayer] = amount * overlap * profile * fmax(1.0f + cell.grain * grain, 0.05f);
  layers[kRimLayer] = cell.rim * inside * (1.0f - ramp(to_edge * scene->rim_sharpness)) *
                      variation * (1.0f + 0.5f * grain);
  layers[kSpotLayer] =
      amount * within_unit((cell.core - scene->spots_within) * 5.0f) *
      ramp((scene_field(flat, scene, kSpotField, place.at) - scene->spots_above) * 3.5f);
  layers[kNucleusLayer] = amount * within_unit((cell.core - scene->nucleus_within) * 12.0f);
}

// Fills in the layers, and returns the label.
SHADING Real shade(int flat, TABLE struct SceneTable* scene, struct Nearest cell,
                   struct ScenePlace place, Real* layers) {
  const Real fine = scene_field(flat, scene, kFineGrain, place.at);
  const Real coarse = scene_field(flat, scene, kCoarseGrain, place.at);
  const Real grain = between(coarse, fine, scene->fine_share);
  const Real depth = cell.depth + scene->roughness * coarse;
  const Real inside = ramp((depth - scene->inset) * cell.sharpness + 0.5f);
  const Real outside = 1.0f - inside;
  for (int layer = 0; layer < kLayerCount; ++layer) layers[layer] = 0.0f;
  if (in_any_lane(0.0f < inside))
    shade_cell(flat, scene, cell, place, depth, inside, grain, layers);

  const Real near = within_unit(1.0f + cell.depth * scene->reach_sharpness);
  const Real shown = 1.0f - scene->hiding * inside;
  const Real fibres = scene_field(flat, scene, kFibreField, place.at);
  const Real texture = 1.0f + scene->tissue_fibres * fibres + scene->tissue_grain * grain;
  if (scene->fields[kFibreField].seed != 0) {
    const Real height = place.large + 0.25f * place.edge + 0.1f * fibres - scene->tissue_above;
    layers[kTissueLayer] = shown * (1.0f - scene->clearing * ramp(near * 1.5f) * outside) *
                           ramp(height * scene->tissue_sharpness) *
                           fmax(texture + 0.5f * place.edge, 0.0f);
  }
  if (scene->fields[kRidgeField].seed != 0) {
    const Real ridge =
        fabs(scene_field(flat, scene, kRidgeField, place.at)) * scene->ridge_sharpness;
    const Real wall = scene->walls * outside * (1.0f - ramp(0.3f * (cell.depth - cell.second))) *
                      within_unit(cell.depth + scene->reach);
    layers[kRidgeLayer] =
        shown * fmax(1.0f - ramp(ridge), wall) * within_unit(0.5f + place.edge + place.large);
  }
  if (scene->fields[kSpeckField].seed != 0) {
    const Real speck =
        scene_field(flat, scene, kSpeckField, place.at) + 0.2f * fine + 0.25f * place.edge;
    layers[kSpeckLayer] = shown * ramp((speck - scene->specks_above) * scene->speck_sharpness);
  }
  layers[kAroundLayer] = near * near * outside * fmax(texture, 0.0f);
  layers[kHazeLayer] = 0.5f + 0.5f * place.large;
  layers[kGhostLayer] = cell.ghosts * shown * (1.0f + 0.4f * grain);
  layers[kDebrisLayer] = cell.debris * outside * fmax(1.0f + scene->debris_grain * grain, 0.0f);
  return choose(0.0f < depth, cell.label, 0.0f);
}

SHADING Real mix_layers(TABLE struct SceneTable* scene, TABLE float* weights, const Real* layers) {
  Real sum = 0.0f;
  for (int layer = 0; layer < kLayerCount; ++layer) sum = sum + weights[layer] * layers[layer];
  if (!scene->absorbs) return sum;
  // Beer and Lambert's law, with (1 - x / 32) ^ 32 for exp(-x).
  Real light = within_unit(1.0f - 0.03125f * fmin(sum, 16.0f));
  for (int i = 0; i < 5; ++i) light = light * light;
  return light;
}

// NOLINTEND(readability-uppercase-literal-suffix)
