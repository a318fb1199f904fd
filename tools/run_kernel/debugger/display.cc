#include "tools/run_kernel/debugger/display.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string.hpp>

#include <regex>

#include "sim/inspect/nans.h"

namespace tpusim::cli {
namespace {

constexpr int64_t kMostRows = 16;
constexpr int64_t kMostColumns = 16;

std::string codeText(isa::Format format, uint32_t code) {
  return sim::textOf({sim::Element::State::kDefined, code}, format);
}

}  // namespace

Selection Selection::parse(std::string_view text) {
  const size_t bracket = text.find('[');
  Selection selection{boost::trim_copy(std::string(text.substr(0, bracket)))};
  if (bracket == std::string_view::npos) return selection;
  if (!text.ends_with(']')) badInput("'{}' lacks its closing bracket", text);
  boost::split(selection.ranges, text.substr(bracket + 1, text.size() - bracket - 2),
               boost::is_any_of(","));
  return selection;
}

sim::Region Selection::regionIn(const Shape& shape) const {
  if (ranges.size() > shape.size()) badInput("{} has only {} axes", name, shape.size());
  static const std::regex kRange(R"(\s*(?:(\d{1,12})|(\d{0,12}):(\d{0,12}))\s*)");
  sim::Region region{.start = Index(shape.size(), 0), .size = shape};
  for (size_t axis = 0; axis < ranges.size(); ++axis) {
    std::smatch parts;
    if (!std::regex_match(ranges[axis], parts, kRange))
      badInput("'{}' is neither an index nor a range, such as 0:8", ranges[axis]);
    const auto numberOr = [&](int part, int64_t absent) -> int64_t {
      return parts[part].length() > 0 ? std::stoll(parts[part]) : absent;
    };
    const int64_t start = numberOr(1, numberOr(2, 0));
    const int64_t end = parts[1].matched ? start + 1 : numberOr(3, shape[axis]);
    if (start >= end || end > shape[axis])
      badInput("axis {} of {} has {} elements, so it has no '{}'", axis, name, shape[axis],
               boost::trim_copy(ranges[axis]));
    region.start[axis] = start;
    region.size[axis] = end - start;
  }
  return region;
}

std::string rowsText(const sim::Region& region,
                     const std::function<std::string(const Index&)>& element) {
  if (region.size.empty()) return fmt::format("  {}\n", element({}));
  Shape rows = region.size;
  const int64_t columns = std::exchange(rows.back(), 1);
  std::string text;
  for (int64_t row = 0; row < std::min(product(rows), kMostRows); ++row) {
    Index index = unflatten(row, rows);
    for (size_t axis = 0; axis < index.size(); ++axis) index[axis] += region.start[axis];
    text += fmt::format("  [{}]", fmt::join(index, ", "));
    for (int64_t column = 0; column < std::min(columns, kMostColumns); ++column, ++index.back())
      text += ' ' + element(index);
    text += columns > kMostColumns ? " ...\n" : "\n";
  }
  if (product(rows) > kMostRows)
    text += fmt::format("  and {} more rows\n", product(rows) - kMostRows);
  return text;
}

std::optional<std::string> registerText(sim::CoreView core, const isa::Generation& chip,
                                        const Selection& selection) {
  static const std::regex kRegister(R"(([svm])(\d{1,6})(?:\.(\w+))?)");
  std::smatch parts;
  if (!std::regex_match(selection.name, parts, kRegister)) return std::nullopt;
  const auto number = static_cast<uint32_t>(std::stoi(parts[2]));
  const std::string usual = parts[1] == "v" ? "f32" : "s32";
  const std::optional<isa::Format> format =
      isa::formatNamed(parts[3].matched ? parts[3].str() : usual);
  if (!format || *format == isa::Format::kNone)
    badInput("there is no format called '{}'", parts[3].str());
  const int bits = isa::bitsOf(*format);
  if (parts[1] == "s") {
    if (number >= core.scalars().size()) badInput("the core has no register {}", selection.name);
    const uint32_t word = core.scalars()[number];
    return fmt::format("{} = {} (0x{:08x})\n", selection.name,
                       codeText(*format, word & isa::lowBits(bits)), word);
  }
  const uint32_t* words =
      core.vector({parts[1] == "v" ? isa::Kind::kVector : isa::Kind::kMask, number});
  if (!words) badInput("the core has no register {}, or has finished", selection.name);
  // A word of a narrow format holds that lane of several rows.
  const isa::ArrayType type{*format, {chip.sublanes * 32 / bits, isa::TensorCore::kLanes}};
  return fmt::format("{} = {}\n", selection.name, type.str()) +
         rowsText(selection.regionIn(type.shape), [&](const Index& index) {
           const uint32_t word = words[index[0] * bits / 32 * isa::TensorCore::kLanes + index[1]];
           return codeText(*format, word >> (index[0] * bits % 32) & isa::lowBits(bits));
         });
}

std::optional<std::string> bufferText(const isa::Program& program, sim::CoreView core,
                                      sim::CoreView holder_of_hbm, const Selection& selection) {
  // An operand and its window share a name. The window comes later, and is what the kernel sees.
  for (uint32_t number = program.buffers.size(); number-- > 0;) {
    const isa::Buffer& buffer = program.buffers[number];
    if (selection.name != fmt::format("b{}", number) &&
        (selection.name != buffer.name || buffer.view_of >= 0))
      continue;
    if (buffer.space == isa::Space::kSemaphore)
      badInput("{} holds semaphores: try `info semaphores`", buffer.name);
    sim::Region region = selection.regionIn(buffer.type.shape);
    region.buffer = number;
    const sim::Box box = (buffer.space == isa::Space::kHbm ? holder_of_hbm : core).boxOf(region);
    if (!box.storage->exists()) badInput("{} holds no values in this launch", buffer.name);
    return fmt::format("{} = {} in {}\n", selection.name, buffer.type.str(),
                       isa::nameOf(buffer.space)) +
           rowsText(region, [&](const Index& index) {
             uint32_t code = 0;
             box.read(index, 1, &code);
             return codeText(buffer.type.format, code);
           });
  }
  return std::nullopt;
}

std::string buffersText(const isa::Program& program) {
  std::string text;
  for (size_t number = 0; const isa::Buffer& buffer : program.buffers)
    text += fmt::format("  b{:<3} {:<12} {:<6} {}\n", number++, buffer.name,
                        isa::nameOf(buffer.space), buffer.type.str());
  return text;
}

std::string semaphoresText(sim::CoreView core) {
  std::string text;
  for (size_t number = 0; number < core.memory().size(); ++number) {
    const sim::Storage& storage = core.memory()[number];
    if (storage.buffer().space != isa::Space::kSemaphore) continue;
    text += fmt::format("  b{:<3} {:<12}", number, storage.buffer().name);
    for (int64_t i = 0; i < storage.size(); ++i)
      text += fmt::format(" {}", storage.semaphore(i).count());
    text += '\n';
  }
  return text.empty() ? "The kernel has no semaphore.\n" : text;
}

std::string copiesText(const isa::Program& program, std::span<const sim::Transfer> copies) {
  const auto end = [](const isa::Buffer& buffer, sim::CoreId core) {
    return fmt::format("{} in {} of chip {}", buffer.name, isa::nameOf(buffer.space), core.chip);
  };
  std::string text;
  for (const sim::Transfer& copy : copies) {
    const bool is_automatic = copy.instruction->cause == isa::Cause::kPipeline;
    text += fmt::format("  {} bytes from {} to {}, started in cycle {} {}\n", copy.bytes,
                        end(*copy.source, copy.from), end(*copy.target, copy.to), copy.start,
                        is_automatic ? "by the grid's pipeline"
                                     : "at " + program.locationOf(copy.instruction->site));
  }
  return text.empty() ? "No copy is in flight.\n" : text;
}

}  // namespace tpusim::cli
