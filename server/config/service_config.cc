#include "server/config/service_config.h"

#include "server/common/errors.h"
#include "server/config/data_config.h"
#include "server/config/schema.h"

namespace starfeed {

using S = const ConfigNode&;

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
  within(recipe.stardist.ray_count, rays, "n_rays", "n_rays");
  within(recipe.batch_size, batch_size, "batch_size", "batch_size");
  for (const std::vector<Step>& list : recipe.step_lists()) {
    int64_t step_count = 0;
    for (const Step& step : list) {
      const auto* choice = std::get_if<OneOfStep>(&step.kind);
      step_count += choice == nullptr ? 1 : std::ssize(choice->steps);
    }
    within(step_count, steps, "augment's count of steps", "steps");
  }
}

std::optional<ListenAddress> parse_host_and_port(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string::npos || colon == 0) return std::nullopt;
  const std::optional<uint16_t> port = parse_number<uint16_t>(text.substr(colon + 1));
  if (!port) return std::nullopt;
  return ListenAddress{std::string(text.substr(0, colon)), *port, {}};
}

namespace {

ListenAddress read_listen_address(S value) {
  constexpr std::string_view kForms = "HOST:PORT, e.g. 127.0.0.1:50051, or unix:PATH";
  if (value.kind != ConfigNode::Kind::kScalar) value.refuse_value(kForms);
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

const Schema<TlsFiles>& tls_schema() {
  const auto file = [](std::filesystem::path TlsFiles::*member) {
    return [member](S value, TlsFiles& files) { files.*member = read_local_path(value); };
  };
  static const Schema<TlsFiles> kSchema{
      {{"certificate", "The daemon's certificate, as a PEM file", json_schemas::text(),
        file(&TlsFiles::certificate)},
       {"key", "The certificate's key: RSA, P-256 or P-384, with no passphrase",
        json_schemas::text(), file(&TlsFiles::key)},
       {"ca", "Makes it mutual: the clients' certificates must come from this authority",
        json_schemas::text(), file(&TlsFiles::ca)}}};
  return kSchema;
}

void read_tls(S map, ServiceConfig& config) {
  read_keys(tls_schema(), map, config.tls.emplace());
  require_key(map, "certificate", "daemon.pem");
  require_key(map, "key", "daemon.key");
}

const Schema<ServiceLimits>& limits_schema() {
  using namespace json_schemas;
  using L = ServiceLimits;
  static const Schema<L> kSchema{
      {{"patch_pixels", "A patch's volume", Integer{1, kMaxPatchPixels}, &L::patch_pixels},
       {"n_rays", "A recipe's rays", Integer{1, stardist::kMaxRays}, &L::rays},
       {"batch_size", "A batch's samples", Integer{1, kMaxBatchSize}, &L::batch_size},
       {"steps", "The steps in `augment`, with each choice of a `one_of`", Integer{0, kMaxSteps},
        &L::steps},
       {"streams", "Open streams, of all clients", Integer{1, 16384}, &L::streams},
       {"prefetch", "A stream's batches in flight", Integer{1, 64}, &L::prefetch},
       {"message_size", "The size of a request. Only labels that a client sends make it large.",
        Size{1 << 16, 1 << 30}, &L::message_size},
       {"stream_memory",
        "All streams' memory. `auto` is 85 % of what the data leaves of the machine or cgroup.",
        with_default(either({word("auto"), Size::json_schema()}), "auto"), [](S v, L& l) {
          if (!v.is_word("auto")) l.stream_memory = v.bytes();
        }}}};
  return kSchema;
}

}  // namespace

const Schema<ServiceConfig>& service_schema() {
  using namespace json_schemas;
  using C = ServiceConfig;
  static const Schema<C> kSchema{
      {{"listen",
        "`HOST:PORT`, where port 0 picks one, or `unix:PATH`. `0.0.0.0` is every IPv4 and IPv6 "
        "address. Without a token, mutual TLS or `insecure`, it must be on loopback or a socket, "
        "and only the daemon's own user may connect.",
        with_default(text(), fmt::format("{}:{}", C().listen.host, C().listen.port)),
        [](S v, C& c) { c.listen = read_listen_address(v); }},
       {"metrics", "`HOST:PORT` for Prometheus", text(),
        [](S v, C& c) { c.metrics = read_metrics_address(v); }},
       {"tls", "Your own certificate, in place of the one that a daemon with a token makes",
        tls_schema().json_schema(), read_tls},
       {"token_file", "A file with the token that clients must show. A token turns on TLS.", text(),
        [](S v, C& c) { c.token_file = read_local_path(v); }},
       {"insecure",
        "Uses clear text unless `tls` is set. Without a token, it also lets anyone read the data "
        "and the metrics.",
        Boolean(), &C::insecure},
       {"limits", "Caps on what clients may ask for", limits_schema().json_schema(),
        [](S v, C& c) { read_keys(limits_schema(), v, c.limits); }},
       {"drain_timeout", "The seconds that streams have to close after SIGTERM", Number{0, 86400},
        &C::drain_seconds},
       {"client_timeout", "The seconds after which a client that answers no ping is let go",
        Number{1, 1e6}, &C::client_timeout_seconds}}};
  return kSchema;
}

}  // namespace starfeed
