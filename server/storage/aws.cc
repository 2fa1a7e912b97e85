#include "server/storage/aws.h"

#include <absl/strings/str_split.h>
#include <re2/re2.h>

#include <fstream>

#include "server/common/errors.h"
#include "server/common/process_identity.h"
#include "server/storage/address.h"
#include "server/storage/options.h"

namespace starfeed {
namespace {

using Profile = std::map<std::string, std::string>;

std::string variable(const char* name) { return environment_variable(name).value_or(""); }

std::string first_given(std::initializer_list<std::string> values) {
  const auto* found = std::ranges::find_if_not(values, &std::string::empty);
  return found == values.end() ? "" : *found;
}

// Returns whether the file has the section.
bool read_section(const std::string& file, const std::string& name, Profile& profile) {
  static const RE2 kSection(R"(\[\s*(?:profile\s+)?(.*?)\s*\].*)", RE2::Latin1);
  std::ifstream in(file);
  std::string section;
  bool is_found = false;
  for (std::string line; std::getline(in, line);) {
    const std::string text(trimmed(without_bom(line)));
    RE2::FullMatch(text, kSection, &section);
    if (section != name) continue;
    is_found = true;
    const std::pair<std::string, std::string> entry = absl::StrSplit(text, absl::MaxSplits('=', 1));
    profile[lower_case(trimmed(entry.first))] = trimmed(entry.second);
  }
  return is_found;
}

// It is read for each request, so that keys can be renewed while the daemon runs.
Profile read_profile() {
  const std::string name = first_given({variable("AWS_PROFILE"), "default"});
  const std::string home = variable("HOME") + "/.aws/";
  const std::string keys =
      first_given({variable("AWS_SHARED_CREDENTIALS_FILE"), home + "credentials"});
  Profile profile;
  const bool has_settings =
      read_section(first_given({variable("AWS_CONFIG_FILE"), home + "config"}), name, profile);
  if (!read_section(keys, name, profile) && !has_settings && name != "default")
    throw DataError("{} has no profile {}: correct AWS_PROFILE.", keys, name);
  return profile;
}

void sign(Profile& profile, HttpRequest& request) {
  const bool is_in_variables = !variable("AWS_ACCESS_KEY_ID").empty();
  const auto value = [&](const char* name) {
    return is_in_variables ? variable(name) : profile[lower_case(name)];
  };
  for (const char* key : {"role_arn", "sso_session", "sso_start_url", "credential_process"}) {
    if (is_in_variables || !profile.contains(key)) continue;
    throw DataError(
        "the AWS profile has {}, but only plain keys are read: run `eval $(aws configure "
        "export-credentials --format env)` first. For a public bucket, set s3.anonymous: true.",
        key);
  }
  request.key_id = value("AWS_ACCESS_KEY_ID");
  request.secret_key = value("AWS_SECRET_ACCESS_KEY");
  if (request.key_id.empty()) return;
  if (request.secret_key.empty())
    throw DataError("there is an AWS key without its secret: set AWS_SECRET_ACCESS_KEY too.");
  // The hash of an empty body. Before version 8, libcurl does not send it.
  request.headers.emplace_back(
      "x-amz-content-sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  if (const std::string token(trimmed(value("AWS_SESSION_TOKEN"))); !token.empty())
    request.headers.push_back("x-amz-security-token: " + token);
}

}  // namespace

HttpRequest s3_request(const std::filesystem::path& address, const std::string& query,
                       const std::string& region) {
  const StorageOptions options = storage_options();
  Profile profile = read_profile();
  HttpRequest request{
      .url = "",
      .region = first_given({region, options.s3_region, variable("AWS_REGION"),
                             variable("AWS_DEFAULT_REGION"), profile["region"], "us-east-1"}),
      .certificates = first_given({variable("AWS_CA_BUNDLE"), profile["ca_bundle"]})};
  if (!RE2::FullMatch(request.region, R"([\w-]+)"))
    throw DataError("the region \"{}\" is no region's name: correct it.", request.region);
  const std::string origin = origin_of(address);
  const std::string bucket = origin.substr(origin.find("://") + 3);
  std::string endpoint = first_given({options.s3_endpoint, variable("AWS_ENDPOINT_URL_S3"),
                                      variable("AWS_ENDPOINT_URL"), profile["endpoint_url"]});
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  if (!endpoint.empty() && (!is_remote(endpoint) || is_on_s3(endpoint)))
    throw DataError("the S3 endpoint does not start with https:// or http://: correct it.");
  // AWS's certificates do not cover a name with dots.
  const bool is_host = endpoint.empty() && RE2::FullMatch(bucket, "[a-z0-9-]+");
  if (endpoint.empty())
    endpoint =
        fmt::format("https://{}s3.{}.amazonaws.com", is_host ? bucket + "." : "", request.region);
  const std::string key = address.native().substr(origin.size());
  request.url = endpoint + (is_host ? "" : "/" + bucket) +
                percent_encoded(is_host && key.empty() ? "/" : key, true) +
                (query.empty() ? "" : "?" + query);
  if (!options.is_anonymous) sign(profile, request);
  return request;
}

}  // namespace starfeed
