// libFuzzer's targets: one for each reader. The variable TPUSIM_FUZZ names one, and `make fuzz`
// runs them all. An input may be refused with an `Error`; anything else that goes wrong is a
// finding.
#include <algorithm>
#include <cstdlib>
#include <map>

#include "compiler/compile.h"
#include "compiler/layout/layout.h"
#include "compiler/mx/condition.h"
#include "isa/device_file.h"
#include "isa/listing.h"
#include "runtime/mpmd.h"
#include "runtime/session.h"
#include "tools/arrays/stored_array.h"
#include "traces/render.h"

namespace tpusim {
namespace {

/// Larger programs and arrays only make the fuzzer slow.
bool isSmallKernel(const isa::Program& program) {
  size_t instructions = 0;
  for (const isa::Block& block : program.blocks) instructions += block.instructions.size();
  return instructions < 5000 &&
         std::ranges::all_of(
             program.buffers, [](const isa::Buffer& buffer) { return buffer.bytes() <= 4 << 20; });
}

/// Zeros, or nothing if an input is large.
std::optional<std::vector<runtime::Array>> smallInputs(const std::vector<isa::ArrayType>& types) {
  std::vector<runtime::Array> inputs;
  for (const isa::ArrayType& type : types) {
    if (product(type.shape) > 1 << 22) return std::nullopt;
    inputs.push_back({type, std::vector<std::byte>(runtime::hostBytesOf(type))});
  }
  return inputs;
}

bool isSmall(const plan::Plan& plan) {
  return std::ranges::all_of(plan.meshes,
                             [](const plan::Mesh& mesh) { return mesh.devices() <= 8; }) &&
         std::ranges::all_of(plan.kernels, isSmallKernel);
}

void run(const runtime::Executable& executable) {
  const auto inputs = smallInputs(executable.inputTypes());
  if (!inputs || !isSmall(executable.plan())) return;
  runtime::Session session({.max_cycles = 20'000, .threads = 1});
  traces::toJson(session.run(executable, *inputs, runtime::Mode::kValues).reports());
}

void run(plan::Plan plan) {
  if (isSmall(plan)) run(runtime::Executable(std::move(plan)));
}

void module(std::string_view input) { run(compiler::compile(input, "input", {})); }

void listing(std::string_view input) {
  isa::Program program = isa::parseListing(input, "input");
  if (program.device.find('.') != std::string::npos) return;  // It would open that file.
  isa::Generation chip = isa::loadGeneration(program.device);
  plan::Plan compiled = plan::planOf(std::move(program), std::move(chip));
  isa::printListing(compiled.kernels.front());
  run(std::move(compiled));
}

void arrayFile(std::string_view input) {
  for (const arrays::StoredArray& array : arrays::parseArrays(input, "input")) {
    int64_t changed = 0;
    arrays::toNpy(arrays::convert(array, {isa::Format::kBf16, array.shape}, changed));
  }
}

void deviceFile(std::string_view input) {
  const isa::Generation chip = isa::parseGeneration(input, "input");
  isa::Topology::fitting(5, chip).route(0, 4);
}

void mpmdConfig(std::string_view input) { mpmd::parseConfig(input, "input"); }

/// A config, a zero byte, and a module.
void mpmdProgram(std::string_view input) {
  const size_t split = std::min(input.find('\0'), input.size());
  const mpmd::Config config = mpmd::parseConfig(input.substr(0, split), "config");
  const std::string_view text = input.substr(std::min(split + 1, input.size()));
  run(runtime::compileMpmd(text, "input", config, {}));
}

/// The small languages of flags and attributes. The first byte picks one.
void flag(std::string_view input) {
  static const isa::Generation chip = isa::loadGeneration("v5p");
  const std::string_view text = input.substr(std::min<size_t>(input.size(), 1));
  const Shape shape{32, 256};
  switch (input.empty() ? 0 : input[0] % 6) {
    case 0: return void(isa::Topology::parse(text, chip).str());
    case 1: return void(compiler::splitPipeline(text));
    case 2: return void(mx::Tree::parse(text));
    case 3: return void(mx::CodeRange::parse(text, "input"));
    case 4: return void(compiler::Layout::parseBrief(text, 16, chip.sublanes, shape));
    default:
      if (const auto layout = compiler::Layout::parse(text)) layout->str();
  }
}

using Target = void (*)(std::string_view);

Target chosenTarget() {
  const std::map<std::string, Target> targets = {{"module", module},
                                                 {"bytecode", module},
                                                 {"listing", listing},
                                                 {"arrays", arrayFile},
                                                 {"device", deviceFile},
                                                 {"mpmd_config", mpmdConfig},
                                                 {"mpmd_program", mpmdProgram},
                                                 {"flag", flag}};
  const char* name = std::getenv("TPUSIM_FUZZ");
  return targets.at(name ? name : "module");
}

}  // namespace
}  // namespace tpusim

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const tpusim::Target target = tpusim::chosenTarget();
  try {
    target({reinterpret_cast<const char*>(data), size});
  } catch (const tpusim::Error&) {
    return 0;
  }
  return 0;
}
