// The tables of keys, for the files that put them together.
#pragma once

#include "server/config/config.h"
#include "server/config/schema.h"

namespace starfeed {

const Schema<DataConfig>& data_schema();
const Schema<DeviceConfig>& device_schema();
const Schema<ServiceConfig>& service_schema();
const Schema<Recipe>& recipe_schema();

// Of the list in `augment`.
Json steps_json_schema();

}  // namespace starfeed
