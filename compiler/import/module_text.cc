#include "compiler/import/module_text.h"

#include <llvm/Support/Regex.h>

#include <algorithm>

#include "isa/error.h"
#include "isa/files.h"
#include "isa/limits.h"

namespace tpusim::compiler {
namespace {

/// Follows the brackets of MLIR text, a line at a time.
class Brackets {
 public:
  bool areOpen() const { return open_ > 0; }
  int deepest() const { return deepest_; }

  void read(llvm::StringRef line) {
    for (size_t at = 0; at < line.size() && !line.substr(at).starts_with("//"); ++at) {
      switch (line[at]) {
        case '"':
          for (++at; at < line.size() && line[at] != '"'; ++at) at += line[at] == '\\' ? 1 : 0;
          break;
        case '(':
        case '[':
        case '{': ++open_; break;
        case ')':
        case ']':
        case '}': open_ = std::max(open_ - 1, 0); break;
        case '<': ++angles_; break;
        case '>': angles_ -= angles_ > 0 && (at == 0 || line[at - 1] != '-') ? 1 : 0; break;
        default: break;
      }
      deepest_ = std::max(deepest_, open_ + angles_);
    }
  }

 private:
  int open_ = 0;
  /// Angle brackets also occur unpaired, as in `<=`, so they only count towards the depth.
  int angles_ = 0;
  int deepest_ = 0;
};

/// Where the pattern's second group starts in the line, if it matches.
size_t find(const llvm::Regex& pattern, llvm::StringRef line) {
  // Only the start of the line is searched. A line that opens a module is short, and another may
  // hold a whole kernel in base64.
  llvm::SmallVector<llvm::StringRef> groups;
  return pattern.match(line.take_front(1000), &groups) ? groups[2].data() - line.data()
                                                       : llvm::StringRef::npos;
}

void blankSurroundings(ModuleText& found) {
  // A logger puts its prefix on the first line alone.
  static const llvm::Regex module(
      R"re((^|[] :])((builtin\.)?module( @[^ ]+| @"[^"]*")?( attributes)? *\{|"builtin\.module"\())re");
  static const llvm::Regex alias(
      R"re((^[[:blank:]]*|[]:] +)([#!][A-Za-z_][-A-Za-z0-9_$.]* *=|\{-#|\{[[:space:]]*$))re");
  // Comments are kept, because they hold the markers of MLIR's tests.
  static const llvm::Regex comment("(^[[:blank:]]*)(//)");
  static const llvm::Regex operation(
      R"re((^[[:blank:]]*)(func\.func |sdy\.mesh |"[a-z_]+\.[a-z_.]+"\())re");

  std::string& text = found.text;
  size_t first = text.size();
  size_t end = 0;
  bool is_pasted = true;
  Brackets brackets;
  for (size_t start = 0, number = 1; start < text.size(); ++number) {
    const llvm::StringRef line = llvm::StringRef(text).substr(start).split('\n').first;
    size_t from = 0;
    // Most lines outside a module are its locations, and the patterns are slow.
    if (!brackets.areOpen() && !line.starts_with("#loc")) {
      const size_t opens = find(module, line);
      const size_t other = find(operation, line);
      from = std::min({opens, other, find(alias, line), find(comment, line)});
      if (from == opens && opens != llvm::StringRef::npos) {
        found.lines.push_back(static_cast<int>(number));
      } else if (other != llvm::StringRef::npos) {
        is_pasted = false;
      }
    }
    if (from != llvm::StringRef::npos) {
      brackets.read(line.substr(from));
      first = std::min(first, start + from);
      end = start + line.size();
    }
    start += line.size() + 1;
  }
  if (found.lines.empty() || !is_pasted) return;
  const auto isNoNewline = [](char c) { return c != '\n'; };
  std::replace_if(text.data(), text.data() + first, isNoNewline, ' ');
  text.resize(end);
}

/// MLIR's parser recurses, and the thread that runs it may have less stack than a child process.
void checkDepth(std::string_view text, const std::string& name) {
  Brackets brackets;
  for (int number = 1; !text.empty(); ++number) {
    const auto [line, rest] = llvm::StringRef(text).split('\n');
    brackets.read(line);
    if (brackets.deepest() > limits::kBracketDepth) {
      badInput("{}:{}: brackets nest more than {} deep, which is tpusim's limit", name, number,
               limits::kBracketDepth);
    }
    text = rest;
  }
}

}  // namespace

ModuleText findModules(std::string_view contents, const std::string& name) {
  if (isBytecode(contents)) return {std::string(contents)};
  ModuleText found{decodeText(contents, name)};
  blankSurroundings(found);
  checkDepth(found.text, name);
  return found;
}

}  // namespace tpusim::compiler
