// Masks that are not label images to begin with. Each function throws DataError.
#pragma once

#include "server/data/mask.h"

namespace starfeed {

// One frame whose channels are colours, as ids: 0xRRGGBB, or the value if all of it is grey. Black
// and transparent are background.
Buffer<uint64_t> ids_of_colours(const std::string& file, const RawValues& raw,
                                const Reading& reading);

// A folder with one file per object, as one label image. Ids follow the files' names, from 1.
RawArray read_object_folder(const std::filesystem::path& folder, const ReadRequest& request,
                            std::vector<std::string>& warnings);

// Makes each connected piece of foreground an object, with ids from 1 in raster order.
void label_pieces(Mask& mask);

}  // namespace starfeed
