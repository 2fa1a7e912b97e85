#include "server/service/engine.h"

#include <spdlog/spdlog.h>

#include "kernels/cpu/cpu_backend.h"
#include "server/common/machine.h"
#include "server/common/text.h"
#include "server/pipeline/pipeline.h"

namespace starfeed {

Engine::Engine(Config config)
    : config_(std::move(config)), pool_(config_.threads > 0 ? config_.threads : usable_cpus()) {
  backend_ = cpu::make_backend(pool_);
}

void Engine::load() {
  data_ = load_dataset(config_, pool_,
                       [this](size_t loaded, size_t total) { report_progress(loaded, total); });
  const Pipeline trial(data_, *backend_, stream_recipe(config_, "", data_.facts), Split::kTrain);
  spdlog::info("loaded {} for training and {} for validation: {}, {}, {}",
               count_of(std::ssize(data_.train), "image"), data_.validation.size(),
               count_of(data_.channels, "channel"), count_of(data_.object_count(), "object"),
               format_bytes(static_cast<double>(data_.bytes())));
  if (const Anisotropy& measured = trial.recipe().anisotropy;
      trial.recipe().anisotropy_is_measured) {
    spdlog::info("anisotropy: auto is [{:.3g}, {:.3g}, {:.3g}]", measured[kZ], measured[kY],
                 measured[kX]);
  }
  ready_ = true;
}

void Engine::report_progress(size_t loaded, size_t total) {
  const std::lock_guard lock(mutex_);
  activity_ = fmt::format("loading images: {} of {}", loaded, total);
  const auto now = std::chrono::steady_clock::now();
  if (loaded == 0 || now - last_report_ >= std::chrono::seconds(2)) {
    spdlog::info("{}", activity_);
    last_report_ = now;
  }
}

std::string Engine::activity() const {
  const std::lock_guard lock(mutex_);
  return activity_;
}

TicketCounter& Engine::tickets() {
  const std::lock_guard lock(mutex_);
  if (!tickets_) tickets_ = std::make_unique<TicketCounter>();
  return *tickets_;
}

}  // namespace starfeed
