// One of ImageJ's ROIs, in the binary form that its RoiDecoder documents.
#pragma once

#include "server/annotations/fill.h"

namespace starfeed {

// `entry` is the ROI's file name. A point or a line has no area. Throws DataError.
Annotation decode_roi(const std::string& entry, std::string_view bytes, Filler& filler);

}  // namespace starfeed
