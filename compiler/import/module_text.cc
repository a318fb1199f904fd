#include "compiler/import/module_text.h"

#include <llvm/ADT/StringRef.h>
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
  /// These also stand alone, as in `<=`, so they only count towards the depth.
  int angles_ = 0;
  int deepest_ = 0;
};

/// Where the pattern's second group starts in the line, if it matches.
size_t find(const llvm::Regex& pattern, llvm::StringRef line) {
  // A line that opens a module is short. The rest may hold a whole kernel in base64.
  llvm::SmallVector<llvm::StringRef> groups;
  return pattern.match(line.take_front(1000), &groups) ? groups[2].data() - line.data()
                                                       : llvm::StringRef::npos;
}

}  // namespace

ModuleText findModules(std::string_view contents, const std::string& name) {
  if (isBytecode(contents)) return {std::string(contents)};
  // A logger puts its prefix on the first line alone.
  static const llvm::Regex module(
      R"re((^|[] :])((builtin\.)?module( @[^ ]+| @"[^"]*")?( attributes)? *\{|"builtin\.module"\())re");
  static const llvm::Regex alias(R"re((^ *|[]:] +)([#!][A-Za-z_][-A-Za-z0-9_$.]* *= *[^ =]))re");
  static const llvm::Regex other(
      R"re((^[[:blank:]]*)(//|\{-#|func\.func |"[a-z_]+\.[a-z_.]+"\(|%[-A-Za-z0-9_]+ = ))re");

  const std::string original = decodeText(contents);
  ModuleText found{original};
  Brackets kept;
  int number = 0;
  for (size_t start = 0; start < original.size();) {
    const llvm::StringRef line = llvm::StringRef(original).substr(start).split('\n').first;
    ++number;
    size_t blank = 0;
    if (!kept.areOpen()) {
      const size_t opens = find(module, line);
      blank = std::min({opens, find(alias, line), find(other, line), line.size()});
      if (blank == opens) found.lines.push_back(number);
    }
    std::fill_n(&found.text[start], blank, ' ');
    kept.read(line.substr(blank));
    start += line.size() + 1;
  }
  if (found.lines.empty()) found.text = original;

  Brackets all;
  number = 0;
  for (llvm::StringRef rest = found.text; !rest.empty(); rest = rest.split('\n').second) {
    ++number;
    all.read(rest.split('\n').first);
    if (all.deepest() <= limits::kBracketDepth) continue;
    badInput("{}:{}: brackets nest more than {} deep, which is tpusim's limit", name, number,
             limits::kBracketDepth);
  }
  return found;
}

}  // namespace tpusim::compiler
