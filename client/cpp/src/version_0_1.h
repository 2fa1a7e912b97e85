// Daemons of version 0.1 have StarDist's arrays alone, and describe none. This adds what later ones
// would say.
#pragma once

#include "kernels/encoding/encoding.h"
#include "starfeed/v1/starfeed.pb.h"

namespace starfeed::client {

inline bool is_version_0_1(const v1::Opened& opened) { return !opened.distances().empty(); }

void add_encodings(v1::Opened& opened);
// Once a Layout has checked the arrays.
void add_section_bytes(const v1::Opened& opened, Section payload, v1::Packed& header);

}  // namespace starfeed::client
