// The keys about object storage.
#pragma once

#include "server/config/config_node.h"
#include "server/storage/options.h"

namespace starfeed {

const Schema<StorageOptions>& storage_schema();

}  // namespace starfeed
