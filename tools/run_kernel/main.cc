// `run-kernel`. docs/how-to/run-kernel.md is its manual.
#include <csignal>

#include "tools/run_kernel/run.h"
#include "tools/run_kernel/tables/tables.h"

namespace tpusim::cli {
namespace {

ExitStatus printTables(const Options& options) {
  const std::vector<std::string> devices = devicesFor(options.device);
  if (options.list_devices)
    options.json.empty() ? fmt::print("{}", deviceTable(devices))
                         : emitJson(deviceJson(devices), options.json);
  if (options.compat_costs) fmt::print("{}", compatCosts(devices));
  if (options.layout_costs) fmt::print("{}", layoutCosts(devices));
  if (!options.draw.empty()) fmt::print("{}", drawLayouts(options));
  return kSuccess;
}

}  // namespace
}  // namespace tpusim::cli

// NOLINTNEXTLINE(bugprone-exception-escape): only a failure to complain can.
int main(int argc, char** argv) {
  using namespace tpusim;
  std::signal(SIGXFSZ, SIG_IGN);  // So that a write past `ulimit -f` fails with a message.
  try {
    const std::optional<cli::Options> options = cli::parseOptions(argc, argv);
    cli::ExitStatus status = cli::kSuccess;
    if (options)
      status = options->kernel.empty() ? cli::printTables(*options) : cli::runKernel(*options);
    if (std::fflush(stdout) != 0 || std::ferror(stdout))
      badInput("cannot write to standard output");
    return status;
  } catch (const Error& error) {
    cli::complain(error.what());
    return error.kind() == ErrorKind::kRefusal || error.kind() == ErrorKind::kFault
               ? cli::kKernelIsWrong
               : cli::kCannotRun;
  } catch (const std::bad_alloc&) {
    cli::complain("this machine is out of memory. --timing-only needs none for the arrays");
  } catch (const std::system_error& error) {
    cli::complain(error.what());
  } catch (const std::exception& error) {
    cli::complain(fmt::format("internal error: {}", error.what()));
  }
  return cli::kCannotRun;
}
