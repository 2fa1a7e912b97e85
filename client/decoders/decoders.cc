// The decoders, for the Python client to call through ctypes. Each returns a negative number if it
// runs out of memory or threads. A name changes with its arguments, since the client may be of
// another version.
#include "client/decoders/trace_outlines.h"
#include "client/expander/exported.h"
#include "kernels/targets/cellpose/decoder/follow_flows.h"
#include "kernels/targets/stardist/decoder/suppression.h"

using starfeed::Vec3;

extern "C" {

STARFEED_EXPORTED int64_t
starfeed_decode_stars_1(int64_t dimensions, const Vec3* shape, const std::array<float, 3>* rays,
                        size_t ray_count, const starfeed::stardist::Face* faces, size_t face_count,
                        const Vec3* centres, size_t count, const float* distances, double threshold,
                        int64_t threads, int32_t* labels, int64_t* areas) try {
  starfeed::stardist::decode({static_cast<int>(dimensions),
                              *shape,
                              {rays, ray_count},
                              {faces, face_count},
                              {centres, count},
                              distances},
                             static_cast<float>(threshold), static_cast<int>(threads), labels,
                             areas);
  return 0;
} catch (const std::exception&) {
  return -1;
}

// Returns the number of objects.
STARFEED_EXPORTED int64_t starfeed_decode_flows_1(int64_t dimensions, const Vec3* shape,
                                                  const int64_t* pixels, size_t count,
                                                  const float* flows, const float* probabilities,
                                                  int64_t least_area, int64_t threads,
                                                  int32_t* labels,
                                                  starfeed::cellpose::Sums* sums) try {
  return starfeed::cellpose::decode(
      {static_cast<int>(dimensions), *shape, {pixels, count}, flows, probabilities}, least_area,
      static_cast<int>(threads), labels, sums);
} catch (const std::exception&) {
  return -1;
}

// Returns the number of corners, and writes them if they fit.
STARFEED_EXPORTED int64_t starfeed_trace_outlines_1(const int32_t* labels, const Vec3* shape,
                                                    starfeed::Corner* corners, size_t room) try {
  const std::vector<starfeed::Corner> found = starfeed::trace_outlines(labels, *shape);
  if (found.size() <= room) std::ranges::copy(found, corners);
  return std::ssize(found);
} catch (const std::exception&) {
  return -1;
}
}
