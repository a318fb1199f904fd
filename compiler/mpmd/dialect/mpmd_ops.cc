// The parsers, printers and verifiers of the `mpmd` operations.
#include "compiler/dialect/attribute_lists.h"
#include "compiler/mpmd/ir.h"

namespace tpusim::mpmd {
namespace {

using mlir::failure;
using mlir::LogicalResult;
using mlir::OpAsmParser;
using mlir::OpAsmPrinter;
using mlir::OperationState;
using mlir::ParseResult;
using mlir::success;
using Delimiter = mlir::AsmParser::Delimiter;
using Operands = SmallVector<OpAsmParser::UnresolvedOperand>;

// mesh="m1", origin=["f", "g"(1)]
ParseResult parseMeshAndOrigins(OpAsmParser& parser, StringAttr& mesh, mlir::ArrayAttr& origins) {
  SmallVector<UserOriginAttr> list;
  if (parser.parseKeyword("mesh") || parser.parseEqual() || parser.parseAttribute(mesh) ||
      parser.parseComma() || parser.parseKeyword("origin") || parser.parseEqual() ||
      parseAll(parser, Delimiter::Square, list))
    return failure();
  origins = parser.getBuilder().getArrayAttr(llvm::to_vector_of<mlir::Attribute>(list));
  return success();
}

void printMeshAndOrigins(OpAsmPrinter& printer, Operation* /*op*/, StringAttr mesh,
                         mlir::ArrayAttr origins) {
  printer << "mesh=" << mesh << ", origin=[";
  llvm::interleaveComma(origins.getAsRange<UserOriginAttr>(), printer, [&](UserOriginAttr origin) {
    printer << origin.getName();
    if (origin.getTransposes() != 0) printer << '(' << origin.getTransposes() << ')';
  });
  printer << ']';
}

// (%x, %y) {attributes} (%a: A, %b: B) {...} :
ParseResult parseBody(OpAsmParser& parser, OperationState& state, Operands& operands,
                      bool is_isolated) {
  SmallVector<OpAsmParser::Argument> arguments;
  return failure(parser.parseOperandList(operands, Delimiter::Paren) ||
                 parser.parseOptionalAttrDict(state.attributes) ||
                 parser.parseArgumentList(arguments, Delimiter::Paren, /*allowType=*/true) ||
                 parser.parseRegion(*state.addRegion(), arguments, is_isolated) ||
                 parser.parseColon());
}

void printBody(OpAsmPrinter& printer, Operation* op, ArrayRef<StringRef> elided) {
  printer << " (" << op->getOperands() << ')';
  printer.printOptionalAttrDict(op->getAttrs(), elided);
  printer << " (";
  llvm::interleaveComma(op->getRegion(0).getArguments(), printer,
                        [&](BlockArgument argument) { printer.printRegionArgument(argument); });
  (printer << ") ").printRegion(op->getRegion(0), /*printEntryBlockArgs=*/false);
  printer << " : ";
}

ParseResult parseIsolated(OpAsmParser& parser, OperationState& state) {
  Operands operands;
  mlir::FunctionType type;
  if (parseBody(parser, state, operands, true) || parser.parseType(type)) return failure();
  state.addTypes(type.getResults());
  return parser.resolveOperands(operands, type.getInputs(), parser.getNameLoc(), state.operands);
}

bool haveSameTensors(ValueRange left, ValueRange right) {
  return llvm::equal(left.getTypes(), right.getTypes(),
                     [](Type a, Type b) { return withoutMesh(a) == withoutMesh(b); });
}

LogicalResult verifyBody(Operation* op, size_t extra_arguments) {
  Block& body = op->getRegion(0).front();
  if (body.getNumArguments() != op->getNumOperands() + extra_arguments ||
      !haveSameTensors(op->getOperands(),
                       ValueRange(body.getArguments()).drop_back(extra_arguments)))
    return op->emitOpError("has operands that do not match the arguments of its body");
  if (!isa<ReturnOp>(body.back()) || !haveSameTensors(op->getResults(), body.back().getOperands()))
    return op->emitOpError("needs a body that ends by returning its results");
  return success();
}

LogicalResult verifyMeshExists(Operation* op, StringAttr mesh) {
  const TopologyAttr topology = topologyOf(op);
  if (!topology || topology.find(mesh)) return success();
  return op->emitOpError("names the mesh ")
         << mesh << ", which its function's topology lacks. Add it there, or use another";
}

LogicalResult verifyCast(Operation* op) {
  if (!haveSameTensors(op->getOperands(), op->getResults()))
    return op->emitOpError("cannot change the shape or the type of the elements");
  for (const Type type : {op->getOperand(0).getType(), op->getResult(0).getType()}) {
    const auto placed = dyn_cast<MeshTensorType>(type);
    if (placed && mlir::failed(verifyMeshExists(op, placed.getMesh()))) return failure();
  }
  return success();
}

LogicalResult verifyCounter(Operation* op) {
  const auto counter = op->getAttrOfType<mlir::IntegerAttr>(kCallCounterAttr);
  if (!counter || counter.getValue().isIntN(31)) return mlir::success();
  return op->emitOpError("needs a call_counter from 0 to 2^31 - 1");
}

LogicalResult verifyCallee(Operation* op, mlir::FlatSymbolRefAttr name,
                           mlir::SymbolTableCollection& symbols) {
  auto callee = symbols.lookupNearestSymbolFrom<FuncOp>(op, name);
  if (callee && callee.getBody().hasOneBlock()) return success();
  return op->emitOpError("calls ") << name << ", which is not a function with a body of one block";
}

}  // namespace

ParseResult NamedComputationOp::parse(OpAsmParser& parser, OperationState& state) {
  return failure(parseBare(parser, state.getOrAddProperties<Properties>().origin) ||
                 parseIsolated(parser, state));
}

void NamedComputationOp::print(OpAsmPrinter& printer) {
  getOrigin().print(printer);
  printBody(printer, *this, {getOriginAttrName()});
  printer.printFunctionalType(*this);
}

ParseResult FragmentOp::parse(OpAsmParser& parser, OperationState& state) {
  Properties& own = state.getOrAddProperties<Properties>();
  if (parser.parseLess() || parseMeshAndOrigins(parser, own.mesh_name, own.origin))
    return failure();
  if (!parser.parseOptionalComma() &&
      (parser.parseKeyword("stage") || parser.parseEqual() ||
       parser.parseAttribute(own.stage_id, parser.getBuilder().getI64Type())))
    return failure();
  return failure(parser.parseGreater() || parseIsolated(parser, state));
}

void FragmentOp::print(OpAsmPrinter& printer) {
  printMeshAndOrigins(printer << '<', *this, getMeshNameAttr(), getOrigin());
  if (getStageId()) printer << ", stage=" << *getStageId();
  printBody(printer << '>', *this,
            {getOriginAttrName(), getMeshNameAttrName(), getStageIdAttrName()});
  printer.printFunctionalType(*this);
}

ParseResult ForOp::parse(OpAsmParser& parser, OperationState& state) {
  Operands operands;
  return failure(
      parseBody(parser, state, operands, false) ||
      (!operands.empty() && parser.parseTypeList(state.types)) ||
      parser.resolveOperands(operands, state.types, parser.getNameLoc(), state.operands));
}

void ForOp::print(OpAsmPrinter& printer) {
  printBody(printer, *this, {});
  printer << getResultTypes();
}

void ForOp::getAsmBlockArgumentNames(mlir::Region& region, mlir::OpAsmSetValueNameFn name) {
  if (region.getNumArguments() > 0) name(region.getArguments().back(), "index");
}

LogicalResult NamedComputationOp::verifyRegions() { return verifyBody(*this, 0); }

LogicalResult ForOp::verifyRegions() {
  if (!llvm::equal(getOperandTypes(), getResultTypes()))
    return emitOpError("needs results of the same types as its operands");
  if (mlir::failed(verifyBody(*this, 1))) return failure();
  const auto index =
      dyn_cast<RankedTensorType>(withoutMesh(getRegion().getArguments().back().getType()));
  if (index && index.getRank() == 0 && index.getElementType().isInteger()) return success();
  return emitOpError("needs an index that is an integer tensor of rank 0");
}

LogicalResult FragmentOp::verifyRegions() {
  const auto isHere = [&](Type type) {
    const auto placed = dyn_cast<MeshTensorType>(type);
    return placed ? placed.getMesh() == getMeshNameAttr() : isa<stablehlo::TokenType>(type);
  };
  if (!llvm::all_of(getOperandTypes(), isHere) || !llvm::all_of(getResultTypes(), isHere))
    return emitOpError("takes and gives only tensors on its own mesh, ") << getMeshNameAttr();
  return failure(mlir::failed(verifyMeshExists(*this, getMeshNameAttr())) ||
                 mlir::failed(verifyCounter(*this)) || mlir::failed(verifyBody(*this, 0)));
}

LogicalResult AssignOp::verify() { return verifyCast(*this); }
LogicalResult UnassignOp::verify() { return verifyCast(*this); }
LogicalResult TransferOp::verify() { return verifyCast(*this); }

LogicalResult ReduceOp::verify() {
  if (getTensors().empty() || llvm::count(getOperandTypes(), getType()) != getNumOperands())
    return emitOpError("needs operands, all of its result's type");
  if (getReduction() == Reduction::kNone && getTensors().size() > 1)
    return emitOpError("needs a kind of reduction to combine several operands");
  return success();
}

// Shardy accepts a call that does not fit its callee's signature, and its tests hold some. The
// passes that rely on the signature check it.
LogicalResult CallOp::verifySymbolUses(mlir::SymbolTableCollection& symbols) {
  if (mlir::failed(verifyCounter(*this))) return failure();
  return verifyCallee(*this, getCalleeAttr(), symbols);
}

LogicalResult FragmentCallOp::verifySymbolUses(mlir::SymbolTableCollection& symbols) {
  return verifyCallee(*this, getCalleeAttr(), symbols);
}

}  // namespace tpusim::mpmd

#define GET_OP_CLASSES
#include "compiler/mpmd/mpmd_ops.cc.inc"
