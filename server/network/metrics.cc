#include "server/network/metrics.h"

#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <fstream>

#include "server/common/errors.h"
#include "server/network/endpoint.h"

namespace starfeed {
namespace {

using prometheus::MetricFamily;
using prometheus::MetricType;

struct Page {
  Page& family(MetricType type, const std::string& name, const char* help) {
    families.push_back({"starfeed_" + name, help, type, {}});
    return *this;
  }
  Page& counter(const std::string& name, const char* help) {
    return family(MetricType::Counter, name + "_total", help);
  }
  Page& gauge(const char* name, const char* help) { return family(MetricType::Gauge, name, help); }

  template <class Number>
  Page& add(const Number& value, const char* label = nullptr, std::string_view text = {}) {
    prometheus::ClientMetric& metric = families.back().metric.emplace_back();
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
    if (label != nullptr) metric.label.push_back({label, std::string(text)});
    return *this;
  }

  std::vector<MetricFamily> families;
};

double resident_bytes() {
  double size = 0, pages = 0;
  std::ifstream("/proc/self/statm") >> size >> pages;
  return pages * static_cast<double>(sysconf(_SC_PAGESIZE));
}

void add_work(const Counters& counters, Page& page) {
  const auto sent = [&](const char* name, const char* help, auto member) {
    page.counter(name, help)
        .add(counters.shared.*member, "transport", "shm")
        .add(counters.packed.*member, "transport", "grpc");
  };
  sent("batches", "Batches sent.", &Counters::Sent::batches);
  sent("patches", "Patches sent.", &Counters::Sent::patches);
  sent("sent_bytes", "Bytes of the batches sent.", &Counters::Sent::bytes);
  page.counter("batch_seconds", "Time spent making batches.").add(counters.batch_seconds);
  page.counter("stage_seconds", "Time spent in each stage of a patch.");
  for (size_t i = 0; i < kStageCount; ++i)
    page.add(counters.stage_seconds[i], "stage", kStageNames[i]);
  page.counter("errors", "Calls that were refused or failed.");
  for (size_t i = 0; i < counters.errors.size(); ++i)
    page.add(counters.errors[i], "kind", Counters::kErrorNames[i]);
}

class EngineMetrics final : public prometheus::Collectable {
 public:
  explicit EngineMetrics(const Engine& engine) : engine_(engine) {}

  std::vector<MetricFamily> Collect() const override {
    Page page;
    const Dataset* data = engine_.data();
    page.gauge("serving", "1 unless the daemon is loading or draining, or has failed.")
        .add(data != nullptr && !engine_.is_draining() && !engine_.device_failure());
    add_work(engine_.counters(), page);
    page.gauge("threads", "Compute threads.").add(engine_.config().thread_count());
    page.gauge("streams", "Open streams.").add(engine_.counters().streams);
    page.gauge("queued_batches", "Batches that wait for a thread.").add(engine_.queued());
    page.gauge("stream_memory_bytes", "Memory granted to streams.").add(engine_.granted_bytes());
    page.gauge("resident_bytes", "The process's resident memory.").add(resident_bytes());
    if (data != nullptr) {
      page.gauge("data_bytes", "The images and masks.")
          .add(data->bytes_in_memory(), "place", "memory")
          .add(data->bytes_in_cache(), "place", "cache");
    }
    return std::move(page.families);
  }

 private:
  const Engine& engine_;
};

}  // namespace

struct MetricsServer::Parts {
  std::shared_ptr<prometheus::Collectable> metrics;
  std::optional<prometheus::Exposer> exposer;
};

MetricsServer::MetricsServer(const ListenAddress& address, const Engine& engine,
                             const Access& access)
    : parts_(std::make_unique<Parts>()) {
  const Endpoint endpoint(address, "metrics");
  const bool guarded = !endpoint.is_local() && !engine.config().service.insecure;
  if (guarded && !access.has_token()) {
    throw ConfigError(
        "metrics: {} is beyond loopback, and nothing guards it: set token_file, whose token is "
        "then the scrape's password, or insecure: true.",
        endpoint.requested_address());
  }
  try {
    parts_->exposer.emplace(std::vector<std::string>{"listening_ports", endpoint.numeric_address(),
                                                     "num_threads", "2", "request_timeout_ms",
                                                     "5000"});
  } catch (const std::exception&) {
    throw ConfigError("metrics: cannot listen on {}: choose another address.",
                      endpoint.requested_address());
  }
  if (guarded) {
    if (access.tls()) spdlog::warn("a scrape of the metrics sends the token without TLS");
    parts_->exposer->RegisterAuth(
        [&access](const std::string& /*user*/, const std::string& password) {
          return access.accepts(password);
        });
  }
  parts_->metrics = std::make_shared<EngineMetrics>(engine);
  parts_->exposer->RegisterCollectable(parts_->metrics);
  url_ = fmt::format("http://{}/metrics",
                     endpoint.address(parts_->exposer->GetListeningPorts().front()));
}

MetricsServer::~MetricsServer() = default;

}  // namespace starfeed
