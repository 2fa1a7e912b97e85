#include "kernels/base/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <utility>

#include "kernels/base/cancellation.h"

namespace starfeed {

struct ThreadPool::Loop {
  Loop(int64_t count, int64_t grain, const RangeBody& body, int most_helpers)
      : count(count), grain(grain), body(body), most_helpers(most_helpers), failed_at(count) {}

  bool open() const { return next.load() < count && helpers < most_helpers; }

  void run(Mutex& mutex) {
    const CancellationScope scope(cancellation);
    for (int64_t begin = next.fetch_add(grain); begin < count; begin = next.fetch_add(grain)) {
      try {
        throw_if_cancelled();
        body(begin, std::min(begin + grain, count));
      } catch (...) {
        next = count;
        const MutexLock lock(mutex);
        if (begin < failed_at) {
          failed_at = begin;
          failure = std::current_exception();
        }
      }
    }
  }

  const int64_t count;
  const int64_t grain;
  const RangeBody& body;
  const int most_helpers;
  const CancellationScope::Flag cancellation = CancellationScope::current();
  std::atomic<int64_t> next = 0;

  // Guarded by the pool's mutex.
  int helpers = 0;
  std::condition_variable helpers_left;
  int64_t failed_at;
  std::exception_ptr failure;
};

ThreadPool::ThreadPool(int threads) {
  try {
    for (int i = 0; i < threads; ++i) workers_.emplace_back([this] { work(); });
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
  }
  work_available_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::submit(std::function<void()> task) {
  {
    const MutexLock lock(mutex_);
    tasks_.push_back(std::move(task));
  }
  work_available_.notify_one();
}

void ThreadPool::parallel_for(int64_t count, int64_t grain, const RangeBody& body) {
  if (count <= 0) return;
  throw_if_cancelled();
  if (count <= grain) return body(0, count);

  Loop loop(count, grain, body, size() - 1);  // The caller may be no thread of the pool.
  MutexLock lock(mutex_);
  loops_.push_back(&loop);
  lock.unlock();
  work_available_.notify_one();

  loop.run(mutex_);

  lock.lock();
  std::erase(loops_, &loop);
  loop.helpers_left.wait(lock, [&] { return loop.helpers == 0; });
  if (loop.failure) std::rethrow_exception(loop.failure);
}

void ThreadPool::work() {
  MutexLock lock(mutex_);
  while (!stopping_) {
    if (!tasks_.empty()) {
      std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
      task = nullptr;  // What it captured may be slow to free.
      lock.lock();
    } else if (const auto open = std::ranges::find_if(loops_, &Loop::open); open != loops_.end()) {
      Loop* loop = *open;
      ++loop->helpers;
      lock.unlock();
      work_available_.notify_one();  // Each helper wakes the next, so short loops wake few.
      loop->run(mutex_);
      lock.lock();
      if (--loop->helpers == 0) loop->helpers_left.notify_one();
    } else {
      work_available_.wait(lock);
    }
  }
}

}  // namespace starfeed
