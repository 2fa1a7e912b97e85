#include <gmock/gmock.h>

#include <thread>

#include "server/common/errors.h"
#include "server/self_test/generated_data.h"
#include "server/service/session.h"
#include "tests/support/small_daemon.h"

namespace starfeed {
namespace {

struct Customer {
  void order(FairQueue& queue, int count, double cost) {
    for (int i = 0; i < count; ++i)
      queue.push(client, [this, cost] { return spent += cost, cost; });
  }

  std::shared_ptr<FairQueue::Client> client = std::make_shared<FairQueue::Client>();
  double spent = 0;
};

TEST(FairQueue, SharesTimeAndNotTurns) {
  FairQueue queue;
  Customer heavy, light;
  heavy.order(queue, 64, 1);
  light.order(queue, 200, 0.1);
  for (int i = 0; i < 110; ++i) queue.run_next();
  EXPECT_NEAR(heavy.spent, 10, 1.01);
  EXPECT_NEAR(light.spent, 10, 1.01);
  EXPECT_EQ(queue.waiting(), 154);
}

TEST(FairQueue, IdlingSavesNothingUp) {
  FairQueue queue;
  Customer early, late;
  early.order(queue, 100, 1);
  for (int i = 0; i < 50; ++i) queue.run_next();
  late.order(queue, 50, 1);
  for (int i = 0; i < 20; ++i) queue.run_next();
  EXPECT_NEAR(late.spent, 10, 1.01);
}

TEST(MemoryBudget, ShrinksThePrefetchAndThenRefuses) {
  MemoryBudget budget;
  const auto bytes = [](uint32_t prefetch) { return 10.0 * (prefetch + 1); };
  std::vector<MemoryBudget::Grant> grants;
  for (const uint32_t expected : {4, 1, 1}) {
    EXPECT_EQ(grants.emplace_back(budget.admit(100, 8, bytes)).prefetch, expected);
  }
  EXPECT_THROW(budget.admit(100, 8, bytes), BusyError);
  EXPECT_THROW(budget.admit(19, 1, bytes), ConfigError);
  grants.clear();
  EXPECT_EQ(budget.granted(), 0);
}

// Gives the size of all chunks, and the count of batches.
std::pair<size_t, int> exchange(Session& session, int batches, bool in_slots) {
  size_t bytes = 0;
  int received = 0;
  std::thread writer([&] {
    for (auto all = session.next_responses(); !all.empty(); all = session.next_responses()) {
      for (const v1::StreamResponse& response : all) {
        bytes += response.chunk().size();
        received += response.has_packed() ? 1 : response.filled().batches_size();
      }
    }
  });
  for (int index = 0; index < batches; ++index) {
    v1::StreamRequest request;
    v1::Fetch::Item& item = *request.mutable_fetch()->add_items();
    item.set_index(index);
    if (in_slots) item.set_slot(index);
    session.handle(request);
  }
  session.refuse_more(BusyError("stopping"));
  writer.join();
  return {bytes, received};
}

TEST(Session, ConcurrentOnesGetTheirBatchesBeforeADrainEndsThem) {
  SmallDaemon daemon;
  Engine& engine = daemon.engine;
  std::vector<std::pair<size_t, int>> results(8);
  std::vector<std::thread> clients(results.size());
  for (size_t i = 0; i < clients.size(); ++i) {
    clients[i] = std::thread([&, i] {
      v1::Open open;
      open.set_prefetch(6);
      open.set_shared_memory(i % 2 == 1);
      results[i] =
          exchange(*std::make_shared<Session>(engine, open, std::make_shared<FairQueue::Client>()),
                   6, open.shared_memory());
    });
  }
  for (std::thread& client : clients) client.join();
  EXPECT_GT(results[0].first, 0);
  for (size_t i = 0; i < results.size(); ++i)
    EXPECT_EQ(results[i], std::pair(i % 2 == 1 ? 0 : results[0].first, 6));
  EXPECT_EQ(engine.counters().packed.batches, 24);
  EXPECT_EQ(engine.counters().shared.patches, 96);
}

}  // namespace
}  // namespace starfeed
