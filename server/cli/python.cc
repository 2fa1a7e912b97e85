#include <sys/auxv.h>
#include <unistd.h>

#include "server/cli/commands.h"
#include "server/common/errors.h"

namespace starfeed {
namespace {

// That of the environment which this program was installed into, which may not be active.
std::string python_beside(const std::filesystem::path& program) {
  std::error_code error;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const std::filesystem::path as_called = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  for (const std::filesystem::path& place : {as_called, program}) {
    const std::filesystem::path python = place.parent_path() / "python3";
    if (std::filesystem::exists(python, error)) return python;
  }
  return "python3";
}

}  // namespace

void run_in_python(std::span<char* const> arguments) {
  // Unlike -m, this imports nothing from the working folder.
  std::string code =
      "import sys, importlib.util\n"
      "sys.path[:] = filter(None, sys.path)\n"
      "if not importlib.util.find_spec('starfeed'):\n"
      "    sys.exit(f'error: {sys.executable} lacks the package starfeed: install it with pip.')\n"
      "from starfeed.__main__ import main\n"
      "sys.exit(main())";
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe");
  std::string python = python_beside(program);
  std::string flag = "-c";
  std::vector<char*> command{python.data(), flag.data(), code.data()};
  command.insert(command.end(), arguments.begin(), arguments.end());
  command.push_back(nullptr);
  execvp(command[0], command.data());
  throw RunError("`starfeed {}` needs Python ({}): install Starfeed with pip.", arguments[0],
                 system_message(errno));
}

}  // namespace starfeed
