// The dialect with its attributes and its type, in the syntax that mpmd.td shows.
#include "compiler/dialect/attribute_lists.h"
#include "compiler/mpmd/ir.h"

#include "compiler/mpmd/mpmd_dialect.cc.inc"
#include "compiler/mpmd/mpmd_enums.cc.inc"
#define GET_ATTRDEF_CLASSES
#include "compiler/mpmd/mpmd_attrs.cc.inc"
#define GET_TYPEDEF_CLASSES
#include "compiler/mpmd/mpmd_types.cc.inc"

namespace tpusim::mpmd {
namespace {

using mlir::AsmParser;
using mlir::AsmPrinter;
using mlir::Attribute;
using Delimiter = AsmParser::Delimiter;

/// Unlike `parseAttribute`, this does not take a colon after the string to begin a type.
mlir::ParseResult parseName(AsmParser& parser, StringAttr& name) {
  std::string text;
  if (parser.parseString(&text)) return mlir::failure();
  name = parser.getBuilder().getStringAttr(text);
  return mlir::success();
}

}  // namespace

void MpmdDialect::initialize() {
  addAttributes<MeshesWithOriginsAttr, MeshWithOriginsAttr, NamedMeshAttr, OriginAttr,
                ReductionAttr, TopologyAttr, UserOriginAttr>();
  addTypes<MeshTensorType>();
  addOperations<
#define GET_OP_LIST
#include "compiler/mpmd/mpmd_ops.cc.inc"
      >();
}

TopologyAttr topologyOf(Operation* op) {
  Operation* function = isa<FuncOp>(op) ? op : op->getParentOfType<FuncOp>();
  return function
             ? llvm::dyn_cast_if_present<TopologyAttr>(function->getDiscardableAttr(kTopologyAttr))
             : nullptr;
}

Type withoutMesh(Type type) {
  const auto placed = dyn_cast<MeshTensorType>(type);
  return placed ? placed.getTensor() : type;
}

Attribute NamedMeshAttr::parse(AsmParser& parser, Type /*type*/) {
  StringAttr name;
  sdy::MeshAttr mesh;
  if (parser.parseLess() || parseName(parser, name) || parser.parseColon() ||
      parser.parseCustomAttributeWithFallback(mesh) || parser.parseGreater())
    return {};
  return get(parser.getContext(), name, mesh);
}

void NamedMeshAttr::print(AsmPrinter& printer) const {
  getMesh().print(printer << '<' << getName() << " : ");
  printer << '>';
}

Attribute TopologyAttr::parse(AsmParser& parser, Type /*type*/) {
  SmallVector<NamedMeshAttr> meshes;
  const llvm::SMLoc start = parser.getCurrentLocation();
  if (parseAll(parser, Delimiter::LessGreater, meshes)) return {};
  DenseSet<StringAttr> names;
  for (const NamedMeshAttr mesh : meshes) names.insert(mesh.getName());
  if (!meshes.empty() && names.size() == meshes.size()) return get(parser.getContext(), meshes);
  parser.emitError(start, "a topology needs at least one mesh, and a different name for each");
  return {};
}

void TopologyAttr::print(AsmPrinter& printer) const { printAll(printer, "<", getMeshes(), ">"); }

sdy::MeshAttr TopologyAttr::find(StringRef name) const {
  for (const NamedMeshAttr mesh : getMeshes()) {
    if (mesh.getName() == name) return mesh.getMesh();
  }
  return {};
}

// Operations write an origin without the angle brackets.
Attribute UserOriginAttr::parse(AsmParser& parser, Type /*type*/) {
  StringAttr name;
  int64_t transposes = 0;
  const bool has_brackets = !parser.parseOptionalLess();
  if (parseName(parser, name) ||
      (!parser.parseOptionalLParen() &&
       (parser.parseInteger(transposes) || parser.parseRParen())) ||
      (has_brackets && parser.parseGreater()))
    return {};
  return get(parser.getContext(), name, transposes);
}

void UserOriginAttr::print(AsmPrinter& printer) const {
  printer << '<' << getName();
  if (getTransposes() != 0) printer << '(' << getTransposes() << ')';
  printer << '>';
}

Attribute OriginAttr::parse(AsmParser& parser, Type /*type*/) {
  std::string label;
  return parser.parseString(&label) ? Attribute() : get(parser.getContext(), label);
}

void OriginAttr::print(AsmPrinter& printer) const { printer.printString(getLabel()); }

Attribute MeshWithOriginsAttr::parse(AsmParser& parser, Type /*type*/) {
  StringAttr mesh;
  SmallVector<OriginAttr> origins;
  if (parseName(parser, mesh) || parseAll(parser, Delimiter::OptionalSquare, origins)) return {};
  return get(parser.getContext(), mesh, origins);
}

void MeshWithOriginsAttr::print(AsmPrinter& printer) const {
  printer << getMesh();
  if (!getOrigins().empty()) printAll(printer, "[", getOrigins(), "]");
}

Attribute MeshesWithOriginsAttr::parse(AsmParser& parser, Type /*type*/) {
  SmallVector<MeshWithOriginsAttr> meshes;
  if (parseAll(parser, Delimiter::LessGreater, meshes)) return {};
  return get(parser.getContext(), meshes);
}

void MeshesWithOriginsAttr::print(AsmPrinter& printer) const {
  printAll(printer, "<", getMeshes(), ">");
}

Type MeshTensorType::parse(AsmParser& parser) {
  StringAttr mesh;
  RankedTensorType tensor;
  sdy::ShardingAttr sharding;
  StringAttr memory_kind;
  if (parser.parseLess() || parseName(parser, mesh) || parser.parseComma() ||
      parser.parseType(tensor))
    return {};
  while (!parser.parseOptionalComma()) {
    if (!parser.parseOptionalKeyword("sharding")) {
      if (parser.parseEqual() || parser.parseCustomAttributeWithFallback(sharding)) return {};
    } else if (parser.parseKeyword("memory_kind") || parser.parseEqual() ||
               parseName(parser, memory_kind)) {
      return {};
    }
  }
  if (parser.parseGreater()) return {};
  return get(parser.getContext(), mesh, tensor, sharding, memory_kind);
}

void MeshTensorType::print(AsmPrinter& printer) const {
  printer << '<' << getMesh() << ", " << getTensor();
  if (getSharding()) getSharding().print(printer << ", sharding=");
  if (getMemoryKind()) printer << ", memory_kind=" << getMemoryKind();
  printer << '>';
}

}  // namespace tpusim::mpmd
