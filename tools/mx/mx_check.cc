// `mx-check`: may the scales of two MXFP4 blocks be applied after their dot product?
//
//     $ mx-check --tree balanced:2 --scale-a 120:188 --scale-b 120:189
//     Unsafe: the sum of two codes can be 377, and is safe only from 130 to 376.
//       a         scale code 188, elements 6 -6
//       b         scale code 189, elements 6 6
//       direct    nan (0x7fc00000)
//       factored  0 (0x00000000)
#include <boost/json.hpp>
#include <boost/program_options.hpp>

#include <iostream>

#include "compiler/mx/condition.h"
#include "isa/error.h"
#include "isa/format.h"

namespace tpusim::mx {
namespace {

namespace json = boost::json;
namespace po = boost::program_options;

enum ExitStatus : uint8_t { kSafe = 0, kUnsafe = 1, kWrongUsage = 2 };

std::string hexOf(uint32_t bits) { return fmt::format("{:#010x}", bits); }

void printText(const std::optional<Counterexample>& found) {
  if (!found) return fmt::print("Safe: the two forms give the same bits for all elements.\n");
  fmt::print("Unsafe: {}.\n", found->reason);
  for (const auto& [name, block] : {std::pair("a", found->a), std::pair("b", found->b)}) {
    fmt::print("  {:9} scale code {}, elements", name, block.scale);
    for (const int code : block.elements) fmt::print(" {}", isa::decode(isa::Format::kE2m1, code));
    fmt::print("\n");
  }
  for (const auto& [name, bits] :
       {std::pair("direct", found->results.direct), std::pair("factored", found->results.factored)})
    fmt::print("  {:9} {} ({})\n", name, isa::floatOf(bits), hexOf(bits));
}

void printJson(const std::optional<Counterexample>& found) {
  json::object answer{{"schema", 1}, {"safe", !found}};
  if (found) {
    answer["counterexample"] = {{"reason", found->reason},
                                {"a", json::value_from(found->a.elements)},
                                {"b", json::value_from(found->b.elements)},
                                {"scale_a", found->a.scale},
                                {"scale_b", found->b.scale},
                                {"direct", hexOf(found->results.direct)},
                                {"factored", hexOf(found->results.factored)}};
  }
  fmt::print("{}\n", json::serialize(answer));
}

Underflow underflowNamed(const std::string& name) {
  if (name != "flush" && name != "gradual")
    badInput("--underflow must be flush or gradual, not '{}'", name);
  return name == "flush" ? Underflow::kFlushToZero : Underflow::kGradual;
}

ExitStatus run(int argc, char** argv) {
  const auto text = [](const char* name) { return po::value<std::string>()->value_name(name); };
  po::options_description options("Options", 100);
  // clang-format off
  options.add_options()
      ("scale-a", text("LOW:HIGH")->required(), "the scale codes of one operand: a range, or one code")
      ("scale-b", text("LOW:HIGH")->required(), "those of the other")
      ("tree", text("TREE")->default_value("sequential:32"), "balanced:N, sequential:N, or nested pairs such as [[0,1],2]. What is safe for the default is safe for all")
      ("underflow", text("MODE")->default_value("flush"), "flush (to zero, as a TPU does) or gradual")
      ("json", "answer in JSON")
      ("help,h", "print this")
      ("version", "print the version");
  // clang-format on
  po::variables_map given;
  po::store(
      po::command_line_parser(argc, argv)
          .options(options)
          .positional({})
          .style(po::command_line_style::default_style & ~po::command_line_style::allow_guessing)
          .run(),
      given);
  if (given.contains("help")) {
    std::cout << "Usage: mx-check --scale-a LOW:HIGH --scale-b LOW:HIGH [options]\n\n"
                 "Says whether scaling the dot product of two MXFP4 blocks gives the same bits as\n"
                 "scaling each element first. If not, it shows two blocks that differ.\n\n"
              << options << "\nExit status: 0 if safe, 1 if not, 2 for wrong usage.\n";
    return kSafe;
  }
  if (given.contains("version")) {
    std::cout << "mx-check " TPUSIM_VERSION "\n";
    return kSafe;
  }
  po::notify(given);
  const auto flag = [&](const char* name) { return given[name].as<std::string>(); };
  const std::optional<Counterexample> found = findCounterexample(
      Tree::parse(flag("tree")), CodeRange::parse(flag("scale-a"), "--scale-a"),
      CodeRange::parse(flag("scale-b"), "--scale-b"), underflowNamed(flag("underflow")));
  given.contains("json") ? printJson(found) : printText(found);
  return found ? kUnsafe : kSafe;
}

}  // namespace
}  // namespace tpusim::mx

int main(int argc, char** argv) {
  try {
    return tpusim::mx::run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "mx-check: " << error.what() << ". See --help\n";
    return tpusim::mx::kWrongUsage;
  }
}
