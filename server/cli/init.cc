#include "server/cli/commands.h"
#include "server/common/atomic_write.h"
#include "server/common/errors.h"

namespace starfeed {
namespace {

[[noreturn]] void refuse_to_overwrite(const std::filesystem::path& file) {
  throw ConfigError("{} exists: remove it, or name another file after -o.", file.string());
}

void write_config(const std::filesystem::path& path, const std::string& text) {
  const std::error_code error = write_new_file(path, text);
  if (error == std::errc::file_exists) refuse_to_overwrite(path);
  if (!error) return;
  throw RunError("{} cannot be written ({}): name another file after -o.", path.string(),
                 error.message());
}

}  // namespace

void init(const InitOptions& options) {
  if (std::error_code error;
      options.output != "-" && std::filesystem::exists(options.output, error))
    refuse_to_overwrite(options.output);
  const auto [text, notes] = propose_config(options);
  if (options.output == "-") return fmt::print("{}", text);
  write_config(options.output, text);
  for (const std::string& note : notes) fmt::print("{}\n", printable(note));
  fmt::print("wrote {0}; next, try `starfeed check {0}` and `starfeed preview {0}`\n",
             printable(options.output.string()));
}

}  // namespace starfeed
