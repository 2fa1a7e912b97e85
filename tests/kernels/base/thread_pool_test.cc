#include "kernels/base/thread_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <latch>
#include <string>

#include "kernels/base/cancellation.h"

namespace starfeed {
namespace {

TEST(ThreadPool, NestedLoopsVisitEveryIndexOnce) {
  ThreadPool pool(3);
  std::vector<std::atomic<int>> visits(size_t{50} * 101);
  pool.parallel_for(50, 1, [&](int64_t outer, int64_t) {
    pool.parallel_for(101, 7, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) ++visits[outer * 101 + i];
    });
  });
  for (const auto& count : visits) ASSERT_EQ(count, 1);
}

TEST(ThreadPool, IdleThreadsAllJoinOneTasksLoop) {
  std::latch together(4);  // Opens only with four threads inside the loop at once.
  std::promise<void> done;
  ThreadPool pool(4);
  pool.submit([&] {
    pool.parallel_for(4, 1, [&](int64_t, int64_t) { together.arrive_and_wait(); });
    done.set_value();
  });
  EXPECT_EQ(done.get_future().wait_for(std::chrono::seconds(60)), std::future_status::ready);
}

TEST(ThreadPool, ACallerFromOutsideCountsAsOneOfTheThreads) {
  ThreadPool pool(1);
  const std::thread::id caller = std::this_thread::get_id();
  pool.parallel_for(20, 1, [&](int64_t, int64_t) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    EXPECT_EQ(std::this_thread::get_id(), caller);
  });
}

TEST(ThreadPool, RethrowsTheEarliestFailure) {
  ThreadPool pool(3);
  for (int round = 0; round < 50; ++round) {
    std::string caught;
    try {
      pool.parallel_for(100, 1, [](int64_t i, int64_t) {
        if (i >= 40) throw std::runtime_error(std::to_string(i));
      });
    } catch (const std::runtime_error& error) {
      caught = error.what();
    }
    ASSERT_EQ(caught, "40");
  }
}

TEST(ThreadPool, CancellationReachesHelpersAndNoOtherWork) {
  ThreadPool pool(3);
  std::atomic<bool> cancelled = false;
  std::atomic<int> ranges = 0;
  const auto nested = [&](int64_t count) {
    pool.parallel_for(4, 1, [&](int64_t, int64_t) {
      pool.parallel_for(count, 1, [&](int64_t, int64_t) {
        if (++ranges == 1000) cancelled = true;
      });
    });
  };
  {
    const CancellationScope scope(&cancelled);
    EXPECT_THROW(nested(int64_t{1} << 40), Cancelled);
  }
  ranges = 0;
  nested(100);
  EXPECT_EQ(ranges, 400);
}

}  // namespace
}  // namespace starfeed
