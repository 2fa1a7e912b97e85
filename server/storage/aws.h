// Turns an s3:// address into a request, by the config and by AWS's variables and files. No
// metadata service is ever asked.
#pragma once

#include <filesystem>

#include "server/storage/http.h"

namespace starfeed {

// `query` is encoded and sorted. `region` is the one that the server has named for the bucket, if
// it has. Throws DataError.
HttpRequest s3_request(const std::filesystem::path& address, const std::string& query,
                       const std::string& region);

}  // namespace starfeed
