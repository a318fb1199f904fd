#include "compiler/import/bytecode/entries.h"

#include <vector>

#include "compiler/import/bytecode/codes.h"
#include "compiler/import/module_text.h"
#include "isa/limits.h"

namespace tpusim::compiler::bytecode {
namespace {

// The fields of an entry after its code, as far as they are lists or name other entries:
//
//     a  an attribute      p  a pair of attributes      *  a list of what follows
//     t  a type            n  any other number
//
// Null stands for a kind that we do not read.

const char* fieldsOf(AttributeCode code) {
  using enum AttributeCode;
  switch (code) {
    case kUnit:
    case kUnknownLocation:
    case kString:
    case kAffineMap: return "";
    case kArray:
    case kFused: return "*a";
    case kDictionary: return "*p";
    case kTypedString: return "nt";
    case kFlatSymbol:
    case kFileLineColumn: return "a";
    case kSymbol: return "a*a";
    case kType:
    case kInteger:
    case kFloat:
    case kDenseArray:
    case kDenseElements: return "t";
    case kCallSite:
    case kName: return "p";
    case kFusedWithMetadata: return "*aa";
    case kFileRange: return "a*n";
    case kStridedLayout: return "n*n";
  }
  return nullptr;
}

const char* fieldsOf(TypeCode code) {
  using enum TypeCode;
  switch (code) {
    case kInteger:
    case kIndex:
    case kBf16:
    case kF16:
    case kF32:
    case kF64:
    case kNone: return "";
    case kFunction: return "*t*t";
    case kComplex: return "t";
    case kMemRef: return "*nta";
    case kMemRefInSpace: return "a*nta";
    case kTensor:
    case kVector: return "*nt";
    case kTuple: return "*t";
    default: return narrowFloatOf(code) ? "" : nullptr;
  }
}

class EntryChecker {
 public:
  EntryChecker(Cursor sizes, Cursor contents, llvm::ArrayRef<llvm::StringRef> dialects)
      : attributes_(sizes.count()), types_(sizes.count()) {
    for (const uint64_t end : {attributes_, attributes_ + types_}) {
      while (entries_.size() < end) {
        const bool is_builtin = dialects[sizes.index(dialects.size(), "dialect")] == "builtin";
        const uint64_t group = sizes.number();
        if (group > end - entries_.size()) sizes.damaged("there are more entries than declared");
        for (uint64_t i = 0; i < group; ++i) {
          const auto [size, is_binary] = sizes.flagged();
          entries_.push_back({contents.take(size), is_binary && is_builtin});
          const Cursor& bytes = entries_.back().bytes;
          if (!is_binary) checkForParser(bytes.rest(), bytes.place());
        }
      }
    }
  }

  void checkAll() {
    for (size_t number = 0; number < entries_.size(); ++number) depthOf(number, 0);
  }

 private:
  static constexpr int kUnseen = 0;
  static constexpr int kOpen = -1;

  struct Entry {
    Cursor bytes;
    /// Text names no other entry, and MLIR has no reader for the binary form of other dialects.
    bool has_fields;
    int depth = kUnseen;
  };

  /// Of the entry with this number, which lies inside `around` others.
  int depthOf(size_t number, int around) {
    Entry& entry = entries_[number];
    if (entry.depth == kOpen) entry.bytes.damaged("attributes or types refer to themselves");
    if (entry.depth == kUnseen && around <= limits::kBracketDepth) {
      entry.depth = kOpen;
      entry.depth = 1 + (entry.has_fields ? deepestField(entry.bytes, number, around + 1) : 0);
    }
    if (around + entry.depth > limits::kBracketDepth) {
      badInput("{}: attributes nest more than {} deep, which is tpusim's limit",
               entry.bytes.place(), limits::kBracketDepth);
    }
    return entry.depth;
  }

  int deepestField(Cursor bytes, size_t number, int around) {
    const bool is_type = number >= attributes_;
    const auto code = static_cast<uint8_t>(bytes.index(UINT8_MAX, "code"));
    const char* field = is_type ? fieldsOf(TypeCode{code}) : fieldsOf(AttributeCode{code});
    if (!field) {
      bytes.damaged(fmt::format("{} has the code {}, which is that of nothing in a kernel",
                                is_type ? "a type" : "an attribute", code));
    }
    int deepest = 0;
    for (; *field; ++field) {
      uint64_t times = 1;
      if (*field == '*') {
        times = bytes.count();
        ++field;
      }
      for (times *= *field == 'p' ? 2 : 1; times > 0; --times) {
        const uint64_t read = bytes.number();
        if (*field == 'n') continue;
        const size_t inner = *field == 't' ? attributes_ + bytes.within(read, types_, "type")
                                           : bytes.within(read, attributes_, "attribute");
        deepest = std::max(deepest, depthOf(inner, around));
      }
    }
    return deepest;
  }

  uint64_t attributes_;
  uint64_t types_;
  std::vector<Entry> entries_;  ///< The attributes, and then the types.
};

}  // namespace

void checkEntries(Cursor sizes, Cursor contents, llvm::ArrayRef<llvm::StringRef> dialects) {
  EntryChecker(sizes, contents, dialects).checkAll();
}

}  // namespace tpusim::compiler::bytecode
