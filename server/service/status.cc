#include "server/service/status.h"

namespace starfeed {

v1::TargetStatus status_of(const Engine& engine, const Target& target) {
  v1::TargetStatus status;
  status.set_name(std::string(target.name()));
  status.set_device(engine.backend().has_device_kernels(target) ? engine.device().name() : "cpu");
  return status;
}

v1::GetStatusResponse status_of(const Engine& engine) {
  using Status = v1::GetStatusResponse;
  static const std::string kBootId = boot_id();
  Status status;
  status.set_version(STARFEED_VERSION);
  status.set_protocol(v1::PROTOCOL_CURRENT);
  status.set_instance(engine.instance());
  status.set_boot_id(kBootId);
  status.set_device(engine.describe_device());
  status.set_uses_gpu(engine.device().is_gpu());
  status.set_uptime_seconds(engine.uptime().count());
  status.set_batches_served(engine.counters().shared.batches + engine.counters().packed.batches);
  if (engine.data() == nullptr) {
    status.set_state(Status::STATE_LOADING);
    status.set_activity(engine.activity());
    return status;
  }
  status.set_state(engine.is_draining() ? Status::STATE_DRAINING : Status::STATE_SERVING);
  if (const std::optional<std::string> failure = engine.device_failure()) {
    status.set_state(Status::STATE_FAILED);
    status.set_activity(printable(*failure));
  }
  status.set_recipe_fingerprint(engine.recipe_fingerprint());
  *status.mutable_data() = engine.data_summary();
  for (const auto& target : engine.targets()) *status.add_targets() = status_of(engine, *target);
  return status;
}

}  // namespace starfeed
