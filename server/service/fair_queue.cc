#include "server/service/fair_queue.h"

#include <algorithm>

namespace starfeed {

void FairQueue::push(const std::shared_ptr<Lane>& lane, Task task, Place place) {
  const std::lock_guard lock(mutex_);
  if (lane->tasks_.empty()) {
    lane->charged_ = std::max(lane->charged_, clock_);  // Idling saves nothing up.
    busy_.push_back(lane);
  }
  lane->tasks_.insert(place == Place::kFront ? lane->tasks_.begin() : lane->tasks_.end(),
                      std::move(task));
  ++waiting_;
}

void FairQueue::run_next() {
  std::unique_lock lock(mutex_);
  const auto next = std::min_element(busy_.begin(), busy_.end(), [](const auto& a, const auto& b) {
    return a->charged_ < b->charged_;
  });
  const std::shared_ptr<Lane> lane = std::move(*next);
  busy_.erase(next);
  const Task task = std::move(lane->tasks_.front());
  lane->tasks_.pop_front();
  if (!lane->tasks_.empty()) busy_.push_back(lane);
  --waiting_;
  clock_ = std::max(clock_, lane->charged_);
  // In advance, or every free thread would pick the same lane.
  const double advance = lane->last_cost_;
  lane->charged_ += advance;
  lock.unlock();

  const double cost = task();

  lock.lock();
  lane->charged_ += cost - advance;
  lane->last_cost_ = cost;
  lock.unlock();  // Before the task is destroyed, which may free a whole stream.
}

size_t FairQueue::waiting() const {
  const std::lock_guard lock(mutex_);
  return waiting_;
}

}  // namespace starfeed
