// `--draw`, `--convert-to` and `--layout-costs`.
#include <fmt/ranges.h>

#include <map>
#include <regex>
#include <sstream>

#include "compiler/lower/planner/single_movement.h"
#include "compiler/lower/tiles.h"
#include "isa/listing.h"
#include "runtime/session.h"
#include "tools/run_kernel/tables/tables.h"

namespace tpusim::cli {
namespace {

using compiler::kColumns;
using compiler::Layout;
using compiler::MoveMethod;
using Rows = std::vector<std::vector<std::string>>;

/// Beyond these, a drawing shows the first vreg and the last.
constexpr size_t kMostDrawn = 4;
/// More than fit in any VMEM.
constexpr double kMostElements = 1 << 26;

isa::ArrayType parseVector(const std::string& text) {
  static const std::regex kSyntax(R"((\w+)\[([1-9]\d{0,6}(,[1-9]\d{0,6}){0,7})\])");
  std::smatch parts;
  const std::optional<isa::Format> format =
      std::regex_match(text, parts, kSyntax) ? isa::formatNamed(parts.str(1)) : std::nullopt;
  if (!format)
    badInput("'{}' is no vector type. Give a format and a shape, as in 'bf16[32,256]'", text);
  isa::ArrayType type{*format};
  double elements = 1;
  std::istringstream sizes(parts[2]);
  for (std::string size; std::getline(sizes, size, ',');)
    elements *= static_cast<double>(type.shape.emplace_back(std::stoi(size)));
  if (elements > kMostElements)
    badInput("{} has more than {} elements, which no VMEM holds", text, kMostElements);
  return type;
}

Layout parseLayout(const std::string& text, const isa::ArrayType& type,
                   const isa::Generation& chip) {
  const int bits = isa::bitsOf(type.format);
  std::optional<Layout> layout =
      text == "native" ? Layout::native(bits, chip.sublanes, Layout::uprightAxes(type.shape))
                       : Layout::parseBrief(text, bits, chip.sublanes, type.shape);
  if (!layout) layout = Layout::parse(text);
  if (!layout || !layout->suits(type.shape, bits, chip.sublanes)) {
    badInput(
        "'{}' is no layout for {} on {}. Give 'native'; tiles of at most {} rows with offsets "
        "inside a vreg, as in "
        "'{{0,70}},(8,128)', where only an axis of size 1 may have '*'; or the text of a "
        "tpu.layout",
        text, type.str(), chip.name, chip.sublanes * 32 / bits);
  }
  return layout->fittedTo(type.shape);
}

/// Such as "[3, 0:58] in lanes 70:128".
std::string stripText(const compiler::Tiles& tiles, const Index& cell, int number) {
  const std::optional<compiler::Strip> strip = tiles.stripAt(cell, number);
  if (!strip) return ".";
  const int count = strip->end_lane - strip->first_lane;
  std::vector<std::string> index;
  for (const int64_t first : strip->first) {
    const bool runs = std::ssize(index) == tiles.layout().axes[kColumns];
    index.push_back(runs ? fmt::format("{}:{}", first, first + count) : std::to_string(first));
  }
  std::string text = fmt::format("[{}]", fmt::join(index, ", "));
  if (tiles.layout().isReplicated(kColumns)) return text + " in every lane";
  return count == isa::TensorCore::kLanes
             ? text
             : fmt::format("{} in lanes {}:{}", text, strip->first_lane, strip->end_lane);
}

std::string drawing(const isa::ArrayType& type, const Layout& layout) {
  const compiler::Tiles tiles(type.shape, layout);
  const size_t count = tiles.vregs.size();
  std::string text =
      fmt::format("{} in {}\n  {}\n  {} vregs, {} along its axes\n", type.str(),
                  layout.brief(type.shape), layout.str(), count, fmt::join(tiles.grid(), " by "));
  const int packing = 32 / layout.bits;
  for (size_t vreg = 0; vreg < count; vreg += count <= kMostDrawn || vreg > 0 ? 1 : count - 1) {
    const Index cell = unflatten(static_cast<int64_t>(vreg), tiles.grid());
    Rows rows{{fmt::format("Vreg ({})", fmt::join(cell, ", "))}};
    for (int slot = 0; slot < packing; ++slot) rows[0].push_back(fmt::format("Slot {}", slot));
    for (int strip = 0; strip < layout.strips(); ++strip) {
      if (strip % packing == 0) rows.push_back({fmt::format("Sublane {}", strip / packing)});
      rows.back().push_back(stripText(tiles, cell, strip));
    }
    text += "\n" + markdownTable(rows);
  }
  return text;
}

struct Price {
  int64_t cycles;
  std::map<std::string, int> instructions;
};

Price priceOf(isa::Program program, const isa::Generation& chip) {
  const runtime::Executable executable(plan::planOf(std::move(program), chip));
  const runtime::Result run = runtime::Session().run(
      executable, std::vector<runtime::Array>(executable.inputTypes().size()),
      runtime::Mode::kTimingOnly);
  Price price{run.launches[0].report().body_cycles};
  for (const isa::Block& block : executable.kernels()[0]->program().blocks) {
    for (const isa::Instruction& instruction : block.instructions) {
      if (instruction.cause == isa::Cause::kRelayout)
        ++price.instructions[std::string(instruction.info().mnemonic)];
    }
  }
  return price;
}

std::string conversionTable(const isa::Generation& chip, const Shape& shape, const Layout& from,
                            const Layout& to) {
  Rows rows{{"Way", "Cycles", "Instructions"}};
  const auto add = [&](const char* name, const Layout& source, MoveMethod method) {
    const Price price = priceOf(compiler::conversionProgram(chip, shape, source, to, method), chip);
    std::vector<std::string> counts;
    counts.reserve(price.instructions.size());
    for (const auto& [mnemonic, count] : price.instructions)
      counts.push_back(fmt::format("{} {}", count, mnemonic));
    rows.push_back({name, std::to_string(price.cycles),
                    counts.empty() ? "none" : fmt::format("{}", fmt::join(counts, ", "))});
  };
  add("The planner's", from, MoveMethod::kCheapest);
  add("In registers", from, MoveMethod::kInRegisters);
  add("Through VMEM", from, MoveMethod::kThroughVmem);
  add("No conversion", to, MoveMethod::kCheapest);
  return fmt::format("The conversion on {}, in cycles from the first load to the last store:\n\n{}",
                     chip.name, markdownTable(rows));
}

struct Sample {
  const char* vector;
  const char* from;
  const char* to;
};
constexpr Sample kConversions[] = {
    {"f32[256,1024]", "{3,0},(8,128)", "(8,128)"},    {"f32[256,1024]", "(8,128)", "(4,128)"},
    {"f32[256,1024]", "(8,128)", "(2,128)"},          {"f32[256,1024]", "(8,128)", "(1,128)"},
    {"f32[256,1024]", "{0,70},(8,128)", "(8,128)"},   {"bf16[256,1024]", "(8,128)", "(16,128)"},
    {"bf16[256,1024]", "{3,0},(16,128)", "(16,128)"}, {"s8[256,1024]", "(8,128)", "(32,128)"},
};

}  // namespace

std::string drawLayouts(const Options& options) {
  const isa::Generation chip =
      isa::loadGeneration(options.device.empty() ? isa::kDefaultDevice : options.device);
  const isa::ArrayType type = parseVector(options.vector);
  const Layout from = parseLayout(options.draw, type, chip);
  if (options.convert_to.empty()) return drawing(type, from);
  const Layout to = parseLayout(options.convert_to, type, chip);
  return fmt::format("{}\n{}\n{}", drawing(type, from), drawing(type, to),
                     conversionTable(chip, type.shape, from, to));
}

std::string layoutCosts(const std::vector<std::string>& devices) {
  Rows rows{{"Movement"}};
  std::vector<isa::Generation> chips;
  for (const std::string& device : devices)
    rows[0].push_back(chips.emplace_back(isa::loadGeneration(device)).name);
  const auto add = [&](std::string name, auto&& program_for) {
    rows.push_back({std::move(name)});
    for (const isa::Generation& chip : chips) {
      const auto cycles = [&](MoveMethod method) {
        return static_cast<double>(priceOf(program_for(chip, method), chip).cycles);
      };
      rows.back().push_back(
          fmt::format("{:.2f}", cycles(MoveMethod::kThroughVmem) / cycles(MoveMethod::kCheapest)));
    }
  };
  for (const Sample& sample : kConversions) {
    const isa::ArrayType type = parseVector(sample.vector);
    add(fmt::format("{} `{}` to `{}`", isa::nameOf(type.format), sample.from, sample.to),
        [&](const isa::Generation& chip, MoveMethod method) {
          return compiler::conversionProgram(chip, type.shape, parseLayout(sample.from, type, chip),
                                             parseLayout(sample.to, type, chip), method);
        });
  }
  for (const auto& [shape, axis] :
       {std::pair(Shape{8, 4096}, 0), {Shape{32, 1024}, 0}, {Shape{256, 128}, 1}}) {
    add(fmt::format("Gather along axis {} of f32[{}]", axis, fmt::join(shape, ",")),
        [&](const isa::Generation& chip, MoveMethod method) {
          return compiler::gatherProgram(chip, shape, axis, method);
        });
  }
  return markdownTable(rows);
}

}  // namespace tpusim::cli
