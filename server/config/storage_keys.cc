#include "server/config/storage_keys.h"

#include <re2/re2.h>

#include "server/config/schema.h"

namespace starfeed {
namespace {

void read_endpoint(const ConfigNode& value, StorageOptions& options) {
  options.s3_endpoint = value.text();
  if (!RE2::FullMatch(options.s3_endpoint, R"(https?://[^@?#\s]+)"))
    value.refuse("must be an address such as https://s3.example.org, without a password or query");
}

const Schema<StorageOptions>& s3_schema() {
  using O = StorageOptions;
  static const Schema<O> kSchema{
      {{"endpoint", "The server, if it is not Amazon's. The default follows `AWS_ENDPOINT_URL`.",
        json_schemas::text(), read_endpoint},
       {"region", "The default follows `AWS_REGION`, and a server may name another",
        json_schemas::text(), [](const ConfigNode& v, O& o) { o.s3_region = v.text(); }},
       {"anonymous", "Uses no AWS keys, even if there are some", Boolean(), &O::is_anonymous}}};
  return kSchema;
}

}  // namespace

const Schema<StorageOptions>& storage_schema() {
  using O = StorageOptions;
  static const Schema<O> kSchema{
      {{"s3", "How `s3://` addresses are reached", s3_schema().json_schema(),
        [](const ConfigNode& v, O& o) { read_keys(s3_schema(), v, o); }},
       {"cache_limit", "The most that `cache_dir` keeps of what was fetched from addresses",
        Size{1 << 20}, &O::cache_limit},
       {"storage_timeout", "The seconds for which a failing request to a store is tried again",
        Number{1, 86400}, &O::timeout_seconds}}};
  return kSchema;
}

}  // namespace starfeed
