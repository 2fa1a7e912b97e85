#include "server/network/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>
#include <unistd.h>

#include <fstream>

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

}  // namespace

std::string metrics_text(const Engine& engine) {
  Page page;
  const Dataset* data = engine.data();
  page.gauge("serving", "1 unless the daemon is loading or draining, or has failed.")
      .add(data != nullptr && !engine.is_draining() && !engine.device_failure());
  add_work(engine.counters(), page);
  page.gauge("threads", "Compute threads.").add(engine.config().thread_count());
  page.gauge("streams", "Open streams.").add(engine.counters().streams);
  page.gauge("queued_batches", "Batches that wait for a thread.").add(engine.queued());
  page.gauge("stream_memory_bytes", "Memory granted to streams.").add(engine.granted_bytes());
  page.gauge("resident_bytes", "The process's resident memory.").add(resident_bytes());
  if (data != nullptr) {
    page.gauge("data_bytes", "The images and masks.")
        .add(data->bytes_in_memory(), "place", "memory")
        .add(data->bytes_in_cache(), "place", "cache");
  }
  return prometheus::TextSerializer().Serialize(page.families);
}

}  // namespace starfeed
