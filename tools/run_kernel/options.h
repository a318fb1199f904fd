#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/launch.h"
#include "tools/run_kernel/compare.h"

namespace tpusim::cli {

/// The command line of `run-kernel`. An empty path means that the flag was not given.
struct Options {
  std::string kernel;
  std::string device;
  std::string compat = "on";
  std::string layouts = "mosaic";
  std::string topology;
  std::vector<std::string> inputs;
  uint64_t seed = 0;
  bool timing_only = false;
  sim::LaunchOptions launch;

  std::string output;
  bool output_cycles = false;
  std::string json;
  std::string html;
  std::vector<std::string> source_roots;
  std::vector<std::string> against;
  std::string trace;
  std::string xprof;
  bool dump = false;
  bool advice = false;

  std::string expect;
  Tolerance tolerance;
  std::optional<double> cycle_tolerance;

  bool debug = false;
  std::string debug_commands;
  bool debug_nans = false;

  std::string dump_passes;
  std::vector<std::string> plugins;
  std::vector<std::string> passes;
  bool check_passes = false;

  std::string mpmd_config;
  bool mpmd_explain = false;

  /// The flags from here on need no kernel.
  bool list_devices = false;
  bool compat_costs = false;
  bool layout_costs = false;
  std::string vector;
  std::string draw;
  std::string convert_to;
};

/// Empty if the command only asked for help or the version, which have then been printed.
std::optional<Options> parseOptions(int argc, char** argv);

}  // namespace tpusim::cli
