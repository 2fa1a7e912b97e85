#include "server/service/fair_queue.h"

#include <algorithm>

namespace starfeed {

FairQueue::~FairQueue() {
  for (const std::shared_ptr<Client>& client : busy_) client->tasks_.clear();
}

void FairQueue::push(const std::shared_ptr<Client>& client, Task task, Place place) {
  const MutexLock lock(mutex_);
  if (client->tasks_.empty()) {
    client->charged_ = std::max(client->charged_, clock_);  // Idling saves nothing up.
    busy_.push_back(client);
  }
  client->tasks_.insert(place == Place::kFront ? client->tasks_.begin() : client->tasks_.end(),
                        std::move(task));
  ++waiting_;
}

void FairQueue::run_next() {
  MutexLock lock(mutex_);
  const auto next = std::ranges::min_element(busy_, {}, &Client::charged_);
  const std::shared_ptr<Client> client = std::move(*next);
  busy_.erase(next);
  const Task task = std::move(client->tasks_.front());
  client->tasks_.pop_front();
  if (!client->tasks_.empty()) busy_.push_back(client);
  --waiting_;
  clock_ = std::max(clock_, client->charged_);
  // In advance, or every free thread would pick the same client.
  const double advance = client->last_cost_;
  client->charged_ += advance;
  lock.unlock();

  const double cost = task();

  lock.lock();
  client->charged_ += cost - advance;
  client->last_cost_ = cost;
  lock.unlock();  // Before the task is destroyed, which may free a whole stream.
}

size_t FairQueue::waiting() const {
  const MutexLock lock(mutex_);
  return waiting_;
}

}  // namespace starfeed
