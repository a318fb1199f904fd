#include "tools/run_kernel/debugger/debugger.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string.hpp>

#include <algorithm>
#include <regex>

#include "isa/listing.h"
#include "sim/inspect/nans.h"
#include "tools/run_kernel/debugger/display.h"

namespace tpusim::cli {
namespace {

constexpr const char* kHelp = R"(  break FILE:LINE | step I,J,... | cycle N     delete [NUMBER]
  continue    step (a line)    stepi (a bundle)    finish (the block)    quit
  print FILE:LINE | v3 | v3.bf16 | m0 | s4 | BUFFER, each with ranges if wanted: [2, 0:8]
  info breakpoints | buffers | semaphores | copies | cores
  where    list (the bundles here)    core NUMBER
)";

/// The first word, and the rest.
std::pair<std::string, std::string> splitWord(const std::string& text) {
  const size_t space = std::min(text.find_first_of(" \t"), text.size());
  return {text.substr(0, space), boost::trim_copy(text.substr(space))};
}

int64_t numberIn(const std::string& text) {
  static const std::regex kNumber(R"(\s*\d{1,18}\s*)");
  if (!std::regex_match(text, kNumber)) badInput("'{}' is not a number", text);
  return std::stoll(text);
}

}  // namespace

Debugger::Debugger(const runtime::Kernel& kernel, sim::Inspection inspection, Prompt& prompt)
    : Inspector(kernel.program(), kernel.chip(), std::move(inspection), /*keeps_all=*/true),
      prompt_(prompt) {}

//===-- Following the run --------------------------------------------------===//

void Debugger::blockStarted(sim::CoreView core, int64_t cycle, const sim::BlockTiming& timing) {
  Inspector::blockStarted(core, cycle, timing);
  CoreTrack& track = tracks_.try_emplace(core.position().number, CoreTrack{core}).first->second;
  track.block = core.block();
  track.started[track.block] = track.blocks_run++;
  track.lines_hit.clear();
  const std::vector<isa::Instruction>& instructions = program().blocks[track.block].instructions;
  track.cycles.assign(instructions.size(), cycle);
  for (const sim::BundleIssue& bundle : timing.bundles) {
    uint32_t first = bundle.owner;
    while (first > 0 && instructions[first].joins_bundle) --first;
    track.cycles[first] = cycle + bundle.offset;
  }
  for (size_t i = 1; i < instructions.size(); ++i)
    track.cycles[i] = std::max(track.cycles[i], track.cycles[i - 1]);
}

void Debugger::before(sim::CoreView core) {
  if (prompt_.until == RunUntil::kEnd) return;
  CoreTrack& track = trackOf(core);
  track.cycle = track.cycles[core.current() - program().blocks[track.block].instructions.data()];
  if (const std::optional<int> number = breakpointHit(track))
    return stop(core, fmt::format("Breakpoint {}", *number));
  if (hasStepped(core)) stop(core, "Stopped");
}

std::optional<int> Debugger::breakpointHit(CoreTrack& track) {
  const sim::CoreView core = track.view;
  const bool enters_step = program().blocks[track.block].in_body && track.step != core.gridStep();
  if (enters_step) track.step = core.gridStep();
  for (const auto& [number, breakpoint] : prompt_.breakpoints) {
    if (const auto* line = std::get_if<isa::SourceLine>(&breakpoint.where)) {
      if (line->matches(program().sites[core.current()->site]) &&
          track.lines_hit.insert(number).second)
        return number;
    } else if (const auto* step = std::get_if<Index>(&breakpoint.where)) {
      if (enters_step && *step == core.gridStep()) return number;
    } else if (track.cycle >= std::get<int64_t>(breakpoint.where)) {
      const int passed = number;  // It would hit at every instruction from here on.
      prompt_.breakpoints.erase(passed);
      return passed;
    }
  }
  return std::nullopt;
}

bool Debugger::hasStepped(sim::CoreView core) const {
  if (core.position().number != selected_) return false;
  if (prompt_.until == RunUntil::kNextBundle) return !core.current()->joins_bundle;
  const isa::Site& site = program().sites[core.current()->site];
  return prompt_.until == RunUntil::kNextLine && site.line > 0 &&
         core.current()->cause != isa::Cause::kPipeline &&
         (site.line != stopped_at_.line || site.file != stopped_at_.file);
}

void Debugger::blockEnded(sim::CoreView core) {
  if (prompt_.until == RunUntil::kEndOfBlock && core.position().number == selected_)
    stop(core, "End of the block");
}

void Debugger::copyLanded(const sim::Transfer& transfer) {
  const auto landed = std::ranges::find_if(copies_, [&](const sim::Transfer& copy) {
    return copy.from == transfer.from && copy.start == transfer.start &&
           copy.instruction == transfer.instruction;
  });
  if (landed != copies_.end()) copies_.erase(landed);
}

void Debugger::faulted(sim::CoreView core, const Error& error) {
  if (prompt_.until == RunUntil::kEnd) return;
  has_faulted_ = true;
  fmt::print(prompt_.out, "{}\n", error.what());
  stop(core, "Fault");
}

//===-- Commands -----------------------------------------------------------===//

void Debugger::stop(sim::CoreView core, const std::string& reason) {
  selected_ = core.position().number;
  if (core.current()) stopped_at_ = program().sites[core.current()->site];
  fmt::print(prompt_.out, "{} {}", reason, whereText());
  while (true) {
    if (prompt_.is_interactive) fmt::print(prompt_.out, "(tpu) ");
    std::fflush(prompt_.out);
    std::string line;
    if (!std::getline(prompt_.commands, line)) {
      prompt_.until = RunUntil::kEnd;
      return;
    }
    boost::trim(line);
    if (line.empty() && prompt_.is_interactive) line = prompt_.last_command;
    if (line.empty() || line.starts_with('#')) continue;
    if (!prompt_.is_interactive) fmt::print(prompt_.out, "(tpu) {}\n", line);
    prompt_.last_command = line;
    try {
      const auto [command, argument] = splitWord(line);
      if (obey(command, argument)) return;
    } catch (const Error& mistake) {
      fmt::print(prompt_.out, "error: {}\n", mistake.what());
    }
  }
}

bool Debugger::obey(const std::string& command, const std::string& argument) {
  static const std::map<std::string, RunUntil> kRuns = {
      {"continue", RunUntil::kBreakpoint}, {"c", RunUntil::kBreakpoint},
      {"run", RunUntil::kBreakpoint},      {"r", RunUntil::kBreakpoint},
      {"step", RunUntil::kNextLine},       {"s", RunUntil::kNextLine},
      {"next", RunUntil::kNextLine},       {"n", RunUntil::kNextLine},
      {"stepi", RunUntil::kNextBundle},    {"si", RunUntil::kNextBundle},
      {"finish", RunUntil::kEndOfBlock}};
  if (const auto run = kRuns.find(command); run != kRuns.end()) {
    prompt_.until = run->second;
    return true;
  }
  const auto is = [&](std::string_view name) {
    return command == name || command == name.substr(0, 1);
  };
  const auto say = [&](std::string_view text) { fmt::print(prompt_.out, "{}", text); };
  if (is("quit")) {
    if (has_faulted_) return true;  // The fault is the verdict.
    throw Quit();
  }
  if (is("break")) {
    addBreakpoint(argument);
  } else if (is("delete")) {
    deleteBreakpoint(argument);
  } else if (is("print")) {
    say(valueText(argument));
  } else if (is("info")) {
    say(infoText(argument));
  } else if (is("list")) {
    say(listingText());
  } else if (is("where") || command == "bt") {
    say(whereText());
  } else if (command == "core") {
    select(argument);
    say(whereText());
  } else if (is("help")) {
    say(kHelp);
  } else {
    badInput("there is no command '{}'. Try `help`", command);
  }
  return false;
}

void Debugger::addBreakpoint(const std::string& argument) {
  Breakpoint breakpoint{.text = argument};
  const auto [kind, rest] = splitWord(argument);
  if (kind == "cycle") {
    breakpoint.where = numberIn(rest);
  } else if (kind == "step") {
    std::vector<std::string> indices;
    boost::split(indices, boost::trim_copy_if(rest, boost::is_any_of("(),")),
                 boost::is_any_of(","));
    std::ranges::transform(indices, std::back_inserter(breakpoint.where.emplace<Index>()),
                           numberIn);
  } else {
    const isa::SourceLine& line =
        breakpoint.where.emplace<isa::SourceLine>(isa::SourceLine::parse(argument));
    if (std::ranges::none_of(program().sites,
                             [&](const isa::Site& site) { return line.matches(site); }))
      fmt::print(prompt_.out, "Kernel '{}' has no instruction from that line. A later one may.\n",
                 program().name);
  }
  prompt_.breakpoints[++prompt_.last_number] = std::move(breakpoint);
  fmt::print(prompt_.out, "Breakpoint {} at {}\n", prompt_.last_number, argument);
}

void Debugger::deleteBreakpoint(const std::string& argument) {
  if (argument.empty()) return prompt_.breakpoints.clear();
  const int64_t number = numberIn(argument);
  if (number > prompt_.last_number || prompt_.breakpoints.erase(static_cast<int>(number)) == 0)
    badInput("there is no breakpoint {}", number);
}

void Debugger::select(const std::string& argument) {
  const int64_t number = numberIn(argument);
  if (number > tracks_.rbegin()->first || !tracks_.contains(static_cast<int>(number)))
    badInput("core {} has not started. Try `info cores`", number);
  selected_ = static_cast<int>(number);
}

std::string Debugger::whereText() const {
  const CoreTrack& track = tracks_.at(selected_);
  const isa::Instruction* current = track.view.current();
  return fmt::format("{}, cycle {}\n  {}\n", track.view.location().str(), track.cycle,
                     current ? isa::printInstruction(program(), *current) : "");
}

std::string Debugger::listingText() const {
  constexpr ptrdiff_t kAround = 8;
  const CoreTrack& track = tracks_.at(selected_);
  const std::vector<isa::Instruction>& instructions = program().blocks[track.block].instructions;
  std::string text = fmt::format("L{}:\n", track.block);
  if (instructions.empty()) return text;
  const ptrdiff_t here = track.view.current() - instructions.data();
  for (ptrdiff_t i = std::max<ptrdiff_t>(here - kAround, 0);
       i < std::min(here + kAround + 1, std::ssize(instructions)); ++i) {
    text += fmt::format("{:2} {:>8}  {:<48} {}\n", i == here ? "=>" : "",
                        instructions[i].joins_bundle ? "|" : std::to_string(track.cycles[i]),
                        isa::printInstruction(program(), instructions[i]),
                        program().locationOf(instructions[i].site));
  }
  return text;
}

std::string Debugger::infoText(const std::string& topic) const {
  if (topic == "buffers") return buffersText(program());
  if (topic == "semaphores") return semaphoresText(tracks_.at(selected_).view);
  if (topic == "copies") return copiesText(program(), copies_);
  std::string text;
  if (topic == "cores") {
    for (const auto& [number, track] : tracks_)
      text += fmt::format("{} {} {}, cycle {}\n", number == selected_ ? '*' : ' ', number,
                          track.view.location().str(), track.cycle);
    return text;
  }
  if (topic != "breakpoints" && topic != "b")
    badInput("info takes breakpoints, buffers, semaphores, copies or cores");
  for (const auto& [number, breakpoint] : prompt_.breakpoints)
    text += fmt::format("  {} {}\n", number, breakpoint.text);
  return text.empty() ? "There is no breakpoint.\n" : text;
}

std::string Debugger::valueText(const std::string& argument) {
  const Selection selection = Selection::parse(argument);
  const CoreTrack& track = tracks_.at(selected_);
  const sim::CoreView first_of_chip = tracks_.at(selected_ - track.view.position().id.core).view;
  if (const auto text = registerText(track.view, chip(), selection)) return *text;
  if (const auto text = bufferText(program(), track.view, first_of_chip, selection)) return *text;
  if (selection.name.empty() || !std::isdigit(static_cast<unsigned char>(selection.name.back())) ||
      (selection.name.find(':') == std::string::npos &&
       !std::isdigit(static_cast<unsigned char>(selection.name.front()))))
    badInput("'{}' is no line, register or buffer. Try `info buffers`", selection.name);
  if (!program().debug_info) badInput("a listing does not say which registers hold a line's value");

  // If the line occurs several times in the program, take the occurrence that the core reached most
  // recently.
  const std::vector<isa::Variable>& variables = program().debug_info->variables;
  std::optional<std::pair<int64_t, uint32_t>> latest;
  for (const uint32_t number : variablesOf(isa::SourceLine::parse(selection.name))) {
    const auto started = track.started.find(*variables[number].block);
    if (started != track.started.end())
      latest = std::max(latest, std::optional(std::pair(started->second, number)));
  }
  if (!latest) badInput("{} has computed no value on this core so far", selection.name);
  const isa::Variable& variable = variables[latest->second];
  sim::ValueTable& values = *valuesOf(track.view);
  return fmt::format("{} = {}\n", selection.name, variable.type.str()) +
         rowsText(selection.regionIn(variable.type.shape), [&](const Index& index) {
           return sim::textOf(values.elementOf(latest->second, flatten(index, variable.type.shape)),
                              variable.type.format, variable.is_mask);
         });
}

}  // namespace tpusim::cli
