// A mask's 0 is background only where somebody has looked. These make it "ignore" elsewhere.
// Each function throws DataError.
#pragma once

#include "server/image/mask.h"
#include "server/image/pixels.h"
#include "server/pairing/file_pair.h"

namespace starfeed {

// The planes of a volume that have objects, but no labels. `origin` is the mask's place in its
// file.
void ignore_unlabelled_planes(const FilePair& files, const Pixels& pixels, Mask& mask,
                              const Vec3& origin);

// For a volume whose planes are labelled one by one, and far apart.
void refuse_flat_objects(const FilePair& files, const Pixels& pixels, const Mask& mask,
                         const Vec3& origin);

// For an excerpt: what lies beyond the box around its objects, and the wide gaps between them,
// unless those show only background.
void ignore_unlabelled_surroundings(const Pixels& pixels, Mask& mask);

bool is_all_ignored(const Mask& mask);

// For the Cell Tracking Challenge's gold truth: the places of the cells that it does not outline.
// `all_cells` marks each cell of the frame, and may be null.
void ignore_unlabelled_cells(const FilePair& files, const Mask* all_cells, const Pixels& pixels,
                             Mask& mask);

}  // namespace starfeed
