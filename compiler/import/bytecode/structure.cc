// The frame of a file of bytecode, and its tables of names.
#include <mlir/Bytecode/Encoding.h>

#include <array>
#include <optional>

#include "compiler/import/bytecode/bytecode.h"
#include "compiler/import/bytecode/entries.h"
#include "compiler/import/bytecode/operations.h"

namespace tpusim::compiler::bytecode {
namespace {

namespace format = mlir::bytecode;
namespace sections = format::Section;

/// The lengths come first, from the last string's backwards. Each counts a closing zero byte.
SmallVector<StringRef> readStrings(Cursor section) {
  SmallVector<StringRef> strings(section.count());
  SmallVector<uint64_t> lengths(strings.size());
  for (uint64_t& length : llvm::reverse(lengths)) {
    length = section.number();
    if (length == 0) section.damaged("a string lacks its end");
  }
  for (const auto [string, length] : llvm::zip(strings, lengths))
    string = section.take(length).rest().drop_back();
  if (!section.empty()) section.damaged("bytes follow the last string");
  return strings;
}

SmallVector<StringRef> readDialects(Cursor section, ArrayRef<StringRef> strings, uint64_t version) {
  SmallVector<StringRef> dialects(section.count());
  for (StringRef& dialect : dialects) {
    const auto [name, has_version] = version >= format::kDialectVersioning
                                         ? section.flagged()
                                         : Cursor::Flagged{section.number(), false};
    dialect = strings[section.within(name, strings.size(), "string")];
    if (has_version) section.section();
  }
  // The number of the names of operations. MLIR checks the names themselves.
  if (version >= format::kElideUnknownBlockArgLocation) section.count();
  return dialects;
}

}  // namespace

void checkStructure(StringRef contents, const std::string& name) {
  constexpr size_t kMagicBytes = 4;
  Cursor file(contents, name);
  file.take(kMagicBytes);
  const uint64_t version = file.number();
  if (version > format::kVersion) {
    badInput("{} is MLIR bytecode of version {}, and this tpusim reads up to {}", name, version,
             int{format::kVersion});
  }
  while (file.byte() != 0) continue;  // The name of what wrote it.

  std::array<std::optional<Cursor>, sections::kNumSections> found;
  while (!file.empty()) {
    const auto [id, section] = file.section();
    found[file.within(id, found.size(), "kind of section")] = section;
  }
  const auto required = [&](sections::ID id) {
    const std::optional<Cursor>& section = found[id];
    if (!section) file.damaged("a section is missing");
    return *section;
  };

  const SmallVector<StringRef> dialects =
      readDialects(required(sections::kDialect), readStrings(required(sections::kString)), version);
  checkEntries(required(sections::kAttrTypeOffset), required(sections::kAttrType), dialects);
  checkOperations(required(sections::kIR), version);
  if (std::optional<Cursor>& properties = found[sections::kProperties];
      properties && !properties->empty()) {
    for (uint64_t left = properties->count(); left > 0; --left)
      properties->take(properties->number());
  }
  // With no resources, this section only says that there are no groups of them.
  if (std::optional<Cursor>& resources = found[sections::kResourceOffset];
      resources && (resources->number() != 0 || !resources->empty())) {
    resources->damaged("there are resources, which no kernel has");
  }
}

}  // namespace tpusim::compiler::bytecode
