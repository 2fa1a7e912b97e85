#include "server/network/announcement.h"

#include <gmock/gmock.h>

#include <fstream>

#include "server/common/errors.h"
#include "server/common/process_identity.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

class InFolder : public testing::Test {
 protected:
  InFolder() { fs::create_directories(folder); }
  ~InFolder() override { fs::remove_all(folder); }

  static std::vector<std::string> listed(const fs::path& path) {
    std::vector<std::string> addresses;
    for (ListedDaemon& member : find_daemons({"file:" + path.string()}))
      addresses.push_back(std::move(member.address));
    return addresses;
  }

  const fs::path folder = fs::temp_directory_path() / ("starfeed-test-" + random_id());
};

TEST_F(InFolder, AnAnnouncementLastsAsLongAsItsDaemon) {
  for (const fs::path& path : {folder / "list", folder / "many/"}) {
    const Announcement first(path, "127.0.0.1:1");
    {
      const Announcement second(path, "[::1]:2");
      EXPECT_THAT(listed(path), testing::ElementsAre("127.0.0.1:1", "[::1]:2"));
    }
    EXPECT_THAT(listed(path), testing::ElementsAre("127.0.0.1:1"));
  }
}

TEST_F(InFolder, AnAnnouncementSpoilsNoOtherFile) {
  std::ofstream(folder / "notes") << "# Mine\nbatch_size: 4\n";
  EXPECT_THAT([&] { const Announcement announcement(folder / "notes", "127.0.0.1:1"); },
              ThrowsMessage<ConfigError>(HasSubstr("notes:2 is not HOST:PORT")));
  EXPECT_EQ(fs::file_size(folder / "notes"), 21);
}

}  // namespace
}  // namespace starfeed
