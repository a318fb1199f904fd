#include "tools/run_kernel/options.h"

#include "isa/files.h"

#include <boost/program_options.hpp>

#include <filesystem>
#include <iostream>
#include <set>

#include "compiler/compile.h"
#include "compiler/legalize/compat.h"
#include "kernels/built_in.h"
#include "tools/run_kernel/views.h"

namespace tpusim::cli {
namespace {

namespace po = boost::program_options;

template <typename T>
auto* value(T& target, const char* name) {
  return po::value(&target)->value_name(name);
}

auto* bound(std::optional<double>& target, const char* flag) {
  return po::value<double>()->value_name("N")->notifier([&target, flag](double limit) {
    if (!(limit >= 0)) badInput("--{} must be zero or more", flag);
    target = limit;
  });
}

po::options_description describe(Options& o, std::vector<std::string>& pipelines) {
  constexpr unsigned kWidth = 100;
  po::options_description running("Running", kWidth);
  po::options_description results("Results", kWidth);
  po::options_description goldens("Comparing with a golden", kWidth);
  po::options_description debugging("Debugging", kWidth);
  po::options_description passes("Testing passes", kWidth);
  po::options_description layouts("Layouts", kWidth);
  po::options_description meshes("Programs over several meshes", kWidth);
  po::options_description other("Other", kWidth);
  // clang-format off
  running.add_options()
      ("device", value(o.device, "NAME"), "a generation or a .toml device file (default: v5e)")
      ("compat", value(o.compat, "on|off|all"), "emulate what the real compiler would (default), nothing, or anything")
      ("xla_mosaic_compat_mode", po::value<bool>()->value_name("true|false"), "XLA's name for --compat on or off")
      ("layouts", value(o.layouts, "mosaic|best"), "choose layouts as the real compiler does (default), or search for the fastest")
      ("mxu-numerics", po::value<std::string>()->value_name("auto|fast|exact")->notifier([&o](const std::string& name) { o.launch.mxu_numerics = sim::mxuNumericsNamed(name); }),
       "sum products as the chip does where that is coarser than f32 (default), in f32, or always as the chip does")
      ("races", po::value<std::string>()->value_name("fault|warn")->notifier([&o](const std::string& name) { o.launch.races = sim::racesNamed(name); }),
       "whether a data race stops the run (default), or is a warning")
      ("uninitialized-memory", po::value<std::string>()->value_name("undefined|zero")->notifier([&o](const std::string& name) { o.launch.fresh_memory = sim::freshMemoryNamed(name); }),
       "what memory holds before it is written (default: undefined, and tracked)")
      ("topology", value(o.topology, "SHAPE"), "the chips of a sharded module or an MPMD program: 2x4, or 2x2:4 for four slices (default: the smallest that fits)")
      ("input", value(o.inputs, "FILE"), ".npy, .npz or .safetensors, in the order of the operands; repeatable")
      ("seed", value(o.seed, "N"), "for the random inputs that stand in when none are given")
      ("timing-only", po::bool_switch(&o.timing_only), "count the same cycles without computing values")
      ("max-cycles", value(o.launch.max_cycles, "N"), "stop a launch that runs longer than this");
  results.add_options()
      ("output", value(o.output, "OUT.npz"), "save the outputs as out0, out1, ...")
      ("output-cycles", po::bool_switch(&o.output_cycles), "save the cycles there too, so that --expect holds a run to them")
      ("json", value(o.json, "FILE|-"), "write the reports as JSON")
      ("html", value(o.html, "FILE"), "write a page that shows where the cycles go")
      ("source-root", value(o.source_roots, "DIR"), "let that page show Python files from under DIR too, beside the working folder and the kernel's; repeatable")
      ("against", value(o.against, "NAME=VALUE"), "put a second run on that page, with another device, compat, layouts or kernel; repeatable")
      ("trace", value(o.trace, "FILE"), "write the timeline for Perfetto")
      ("xprof", value(o.xprof, "DIR"), "write the profile of a whole program there, for XProf")
      ("advice", po::bool_switch(&o.advice), "try changes to a kernel even if it is large")
      ("dump", po::bool_switch(&o.dump), "print the bundle listing");
  goldens.add_options()
      ("expect", value(o.expect, "GOLDEN.npz"), "compare the outputs, bit for bit unless a tolerance is given")
      ("ulp", bound(o.tolerance.ulp, "ulp"), "allow this many steps of the output's format")
      ("rtol", bound(o.tolerance.relative, "rtol"), "allow this share of the expected value")
      ("atol", bound(o.tolerance.absolute, "atol"), "allow this difference, on top of --rtol")
      ("cycle-tolerance", bound(o.cycle_tolerance, "cycle-tolerance"), "if the golden has `cycles`, allow this share more or fewer (default: 0.02)");
  debugging.add_options()
      ("debug", po::bool_switch(&o.debug), "stop before the first instruction, and take commands as gdb does")
      ("debug-commands", value(o.debug_commands, "FILE"), "the same, with the commands from a file")
      ("debug-nans", po::bool_switch(&o.debug_nans), "fault at the first NaN that a line makes");
  passes.add_options()
      ("dump-passes", value(o.dump_passes, "DIR"), "write the kernel after each pass; every file can be run")
      ("passes", value(pipelines, "PIPELINE"), "add MLIR passes after the import")
      ("check-passes", po::bool_switch(&o.check_passes), "run with one more of those passes at a time, and name the first that changes a bit")
      ("load-pass-plugin", value(o.plugins, "FILE"), "a shared library with more passes; repeatable");
  layouts.add_options()
      ("vector", value(o.vector, "TYPE"), "such as 'bf16[32,256]', for --draw")
      ("draw", value(o.draw, "LAYOUT"), "show where that vector's elements are in a layout, such as '{0,70},(8,128)'")
      ("convert-to", value(o.convert_to, "LAYOUT"), "also draw this one, and price the conversion")
      ("layout-costs", po::bool_switch(&o.layout_costs), "time some conversions and gathers against always going through VMEM");
  meshes.add_options()
      ("mpmd-config", value(o.mpmd_config, "FILE"), "JSON with the meshes, what goes on each, and the schedule")
      ("mpmd-explain", po::bool_switch(&o.mpmd_explain), "say why each value is on its mesh");
  other.add_options()
      ("list-devices", po::bool_switch(&o.list_devices), "print each generation's figures and native types")
      ("compat-costs", po::bool_switch(&o.compat_costs), "time a matmul of every pair of types on every generation, or on --device")
      ("help,h", "print this")
      ("version", "print the version");
  // clang-format on
  po::options_description all(kWidth);
  all.add(running)
      .add(results)
      .add(goldens)
      .add(debugging)
      .add(passes)
      .add(layouts)
      .add(meshes)
      .add(other);
  return all;
}

void checkCombination(const Options& o) {
  compiler::compatNamed(o.compat);
  if (o.draw.empty() != o.vector.empty() || (o.draw.empty() && !o.convert_to.empty()))
    badInput("--draw and --vector go together, and --convert-to needs both");
  const bool is_table = o.list_devices || o.compat_costs || o.layout_costs || !o.draw.empty();
  if (is_table && !o.kernel.empty())
    badInput("--list-devices, --compat-costs, --layout-costs and --draw take no kernel");
  if (!is_table && o.kernel.empty())
    badInput("name a kernel file, or one of {}. See --help", kernels::builtInNames());
  if (o.timing_only && (!o.output.empty() || !o.expect.empty() || o.check_passes)) {
    badInput(
        "--timing-only computes no values, so it cannot go with --output, --expect or "
        "--check-passes");
  }
  if (o.expect.empty() && !o.tolerance.isExact())
    badInput("--ulp, --rtol and --atol need --expect");
  if (o.expect.empty() && o.cycle_tolerance) badInput("--cycle-tolerance needs --expect");
  if (o.output_cycles && (o.output.empty() || o.output.ends_with(".npy")))
    badInput("--output-cycles needs an .npz for --output");
  if (o.timing_only && (o.debug || o.debug_nans))
    badInput("--debug and --debug-nans need values, so they cannot go with --timing-only");
  if (o.check_passes && o.passes.empty()) badInput("--check-passes needs --passes");
  if (o.dump && o.json == "-")
    badInput("--dump and --json - both want standard output; give --json a file");
  for (const std::string& root : o.source_roots) {
    std::error_code absent;
    if (!std::filesystem::is_directory(root, absent))
      badInput("--source-root {} is no folder", root);
  }
  if (!o.against.empty() && o.html.empty()) badInput("--against needs --html");
  if (is_table && !(o.html + o.trace + o.xprof).empty())
    badInput("--html, --trace and --xprof need a kernel");
  if (o.launch.max_cycles <= 0) badInput("--max-cycles must be positive");
}

/// Checks that the result files can be written before the run, which may take minutes.
void checkResultFiles(const Options& o) {
  if (o.output == "-" || o.html == "-" || o.trace == "-" || o.xprof == "-")
    badInput("only --json can go to standard output; give the other results a file");
  std::vector<std::string> read = o.inputs;
  read.insert(read.end(), {o.kernel, o.expect, o.device, o.mpmd_config, o.debug_commands});
  const Options second = optionsAgainst(o);
  read.insert(read.end(), {second.kernel, second.device});
  std::set<std::filesystem::path> results;
  for (const std::string& written : {o.output, o.json, o.html, o.trace}) {
    if (written.empty() || written == "-") continue;
    std::error_code absent;
    const std::filesystem::path whole = std::filesystem::absolute(written);
    if (!results.insert(whole.lexically_normal()).second)
      badInput("{} is named for two results", written);
    requireWritable(written);
    for (const std::string& path : read) {
      if (!std::filesystem::equivalent(written, path, absent)) continue;
      badInput("{} is read by this run, so it will not be overwritten{}", written,
               path == o.expect ? ". To replace the golden, leave out --expect" : "");
    }
  }
}

}  // namespace

std::optional<Options> parseOptions(int argc, char** argv) {
  Options options;
  std::vector<std::string> pipelines;
  const po::options_description visible = describe(options, pipelines);
  po::options_description all;
  all.add(visible).add_options()("kernel", po::value(&options.kernel));
  po::variables_map given;
  try {
    // An abbreviation that works today could become ambiguous when a flag is added.
    const int style =
        po::command_line_style::default_style & ~po::command_line_style::allow_guessing;
    po::positional_options_description positional;
    po::store(po::command_line_parser(argc, argv)
                  .options(all)
                  .positional(positional.add("kernel", 1))
                  .style(style)
                  .run(),
              given);
    po::notify(given);
  } catch (const po::too_many_positional_options_error&) {
    badInput("name one kernel. Each file of arrays needs its own --input. See --help");
  } catch (const po::error& error) {
    badInput("{}. See --help", error.what());
  }
  if (given.contains("help")) {
    std::cout << "Usage: run-kernel KERNEL [options]\n\n"
                 "Runs a Pallas TPU kernel on a simulated TPU. KERNEL is a file (StableHLO as JAX "
                 "prints it,\n"
                 "Mosaic, the output of any pass, or a listing), - for standard input, or one of\n"
              << kernels::builtInNames() << ".\n"
              << visible
              << "\nExit status: 0; 1 for a refusal, a fault or a difference; 2 for wrong usage, "
                 "unreadable\n"
                 "input, or something that tpusim does not support yet.\n";
    return std::nullopt;
  }
  if (given.contains("version")) {
    std::cout << "run-kernel " TPUSIM_VERSION "\n";
    return std::nullopt;
  }
  for (const std::string& pipeline : pipelines) {
    for (std::string& pass : compiler::splitPipeline(pipeline))
      options.passes.push_back(std::move(pass));
  }
  if (given.contains("xla_mosaic_compat_mode")) {
    if (given.contains("compat")) badInput("give --compat or --xla_mosaic_compat_mode, not both");
    options.compat = given["xla_mosaic_compat_mode"].as<bool>() ? "on" : "off";
  }
  options.debug |= !options.debug_commands.empty();
  checkCombination(options);
  checkResultFiles(options);
  return options;
}

}  // namespace tpusim::cli
