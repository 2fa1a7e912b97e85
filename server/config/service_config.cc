#include "server/config/service_config.h"

#include <charconv>

#include "server/common/errors.h"
#include "server/config/data_config.h"
#include "server/config/schema.h"

namespace starfeed {

using S = const Setting&;

std::string ListenAddress::bare_host() const {
  return host.starts_with('[') ? host.substr(1, host.size() - 2) : host;
}

void ServiceLimits::check(const Recipe& recipe) const {
  const auto within = [](int64_t amount, int64_t most, const char* what, const char* key) {
    if (amount <= most) return;
    throw ConfigError("{} is {}, but limits.{} is {}: lower it, or raise that limit in the config.",
                      what, amount, key, most)
        .about(fmt::format("limits.{}", key));
  };
  within(volume(recipe.patch), patch_pixels, "patch_size's count of pixels", "patch_pixels");
  within(recipe.ray_count, rays, "n_rays", "rays");
  within(recipe.batch_size, batch_size, "batch_size", "batch_size");
  int64_t step_count = 0;
  for (const Step& step : recipe.augment) {
    const auto* choice = std::get_if<OneOfStep>(&step.kind);
    step_count += choice == nullptr ? 1 : std::ssize(choice->steps);
  }
  within(step_count, steps, "augment's count of steps", "steps");
}

std::optional<ListenAddress> parse_host_and_port(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos || colon == 0) return std::nullopt;
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.begin() + colon + 1, text.end(), port);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return ListenAddress{std::string(text.substr(0, colon)), port, {}};
}

ListenAddress read_listen_address(S value) {
  constexpr std::string_view kForms = "HOST:PORT, e.g. 127.0.0.1:50051, or unix:PATH";
  if (value.kind != Setting::Kind::kScalar) value.refuse_value(kForms);
  const std::string& text = value.text();
  if (text.starts_with("unix:") && text.size() > 5) {
    return {.socket = std::filesystem::absolute(*value.folder / text.substr(5)).lexically_normal()};
  }
  const std::optional<ListenAddress> address = parse_host_and_port(text);
  if (!address) value.refuse_value(kForms);
  return *address;
}

ListenAddress read_metrics_address(S value) {
  const std::optional<ListenAddress> address = parse_host_and_port(value.scalar);
  if (!address || address->host == "unix") value.refuse_value("HOST:PORT, e.g. 127.0.0.1:9464");
  return *address;
}

TlsFiles read_tls(S map) {
  TlsFiles files;
  read_keys<TlsFiles>(
      {{{"certificate", [](S v, TlsFiles& f) { f.certificate = read_file_pattern(v).path(); }},
        {"key", [](S v, TlsFiles& f) { f.key = read_file_pattern(v).path(); }},
        {"ca", [](S v, TlsFiles& f) { f.ca = read_file_pattern(v).path(); }}}},
      map, files);
  require_key(map, "certificate", "daemon.pem");
  require_key(map, "key", "daemon.key");
  return files;
}

ServiceLimits read_limits(S map) {
  const auto read_message_size = [](S value, ServiceLimits& limits) {
    limits.message_size = value.bytes();
    if (limits.message_size < 1 << 16 || limits.message_size > 1 << 30)
      value.refuse_value("from 64KiB to 1GiB");
  };
  ServiceLimits limits;
  read_keys<ServiceLimits>(
      {{{"patch_pixels",
         [](S v, ServiceLimits& l) { l.patch_pixels = v.integer(1, kMostPatchPixels); }},
        {"rays", [](S v, ServiceLimits& l) { l.rays = v.integer(1, kMostRays); }},
        {"batch_size", [](S v, ServiceLimits& l) { l.batch_size = v.integer(1, kMostBatchSize); }},
        {"steps", [](S v, ServiceLimits& l) { l.steps = v.integer(0, 4096); }},
        {"streams", [](S v, ServiceLimits& l) { l.streams = v.integer(1, 16384); }},
        {"in_flight", [](S v, ServiceLimits& l) { l.in_flight = v.integer(1, 64); }},
        {"message_size", read_message_size},
        {"stream_memory",
         [](S v, ServiceLimits& l) {
           if (!v.is_word("auto")) l.stream_memory = v.bytes();
         }}}},
      map, limits);
  return limits;
}

}  // namespace starfeed
