// Masks that are not label images to begin with. Each function throws DataError.
#pragma once

#include <map>

#include "server/config/data_config.h"
#include "server/image/mask.h"

namespace starfeed {

// One frame whose channels are colours, as ids: 0xRRGGBB, or the value if all of it is grey. Black
// and transparent are background.
Buffer<uint64_t> ids_of_colours(const std::string& file, const RawValues& raw,
                                const AxisLayout& reading);

// A folder with one file per object, as one label image. Ids follow the files' names, from 1.
RawArray read_object_folder(const std::filesystem::path& folder, const ReadRequest& request,
                            std::vector<std::string>& warnings);

// Masks of single planes, by their Z, as a stack of the image's depth that is 0 elsewhere.
RawArray read_plane_masks(const std::map<int, std::filesystem::path>& planes, const RawArray& image,
                          const ReadRequest& request);

// Makes those ids background.
void clear_values(Mask& mask, std::span<const std::string> values);

// Makes each connected piece, as `kind` sees them, an object, with ids from 1 in raster order.
void label_components(Mask& mask, MaskKind kind, const SizeCheck& check);

}  // namespace starfeed
