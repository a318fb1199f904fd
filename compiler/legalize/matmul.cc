// Legalizes a matmul into one or more single passes of the MXU, over types that it takes.
#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/legalize/matmul_types.h"
#include "compiler/legalize/rewriter.h"

namespace tpusim::compiler {
namespace {

using isa::Cause;

bool holdsF32(Value value) { return mlir::getElementTypeOrSelf(value).isF32(); }

/// Mosaic keeps an f32 product with a single row of weights off the MXU, so nothing is rounded.
bool rewriteMatrixVector(tpu::MatmulOp matmul, const isa::Generation& chip) {
  const tpu::DotDimensionsAttr dims = matmul.getDimensions();
  const VectorType lhs = matmul.getLhs().getType();
  const VectorType rhs = matmul.getRhs().getType();
  const SmallVector<int64_t> axes{1};
  const ArrayRef<int64_t> last = axes;
  if (!holdsF32(matmul.getLhs()) || !holdsF32(matmul.getRhs()) || !holdsF32(matmul.getAcc()) ||
      lhs.getRank() != 2 || rhs.getRank() > 2 || rhs.getNumElements() != lhs.getDimSize(1) ||
      !dims.getLhsBatch().empty() || dims.getLhsContracting() != last ||
      dims.getRhsContracting() != ArrayRef<int64_t>(rhs.getRank() - 1)) {
    return false;
  }
  Rewriter b(matmul, chip, Cause::kKernel);
  const Value products =
      b.make<arith::MulFOp>(matmul.getLhs(), b.make<vector::BroadcastOp>(lhs, matmul.getRhs()));
  const Value start = b.make<vector::ShapeCastOp>(
      VectorType::get(lhs.getShape().take_front(), b.getF32Type()), matmul.getAcc());
  const Value sums =
      b.make<vector::MultiDimReductionOp>(vector::CombiningKind::ADD, products, start, last);
  b.replaceWith(b.make<vector::ShapeCastOp>(matmul.getType(), sums));
  return true;
}

/// Splits f32 into `count` terms that bf16 holds. The MXU rounds the last.
SmallVector<Value> splitIntoBf16(Rewriter& b, Value value, int count) {
  SmallVector<Value> terms;
  const Type words = withElement(value.getType(), b.getI32Type());
  for (int i = 1; i < count && holdsF32(value); ++i) {
    const Value high = b.constant(words, b.getI32IntegerAttr(static_cast<int32_t>(0xffff0000)));
    const Value kept = b.make<arith::AndIOp>(b.make<arith::BitcastOp>(words, value), high);
    terms.push_back(b.make<arith::BitcastOp>(value.getType(), kept));
    value = b.make<arith::SubFOp>(value, terms.back());
  }
  terms.push_back(value);
  return terms;
}

/// Expands a high-precision matmul into passes over bf16 terms. Three terms for each operand give
/// six passes, and two give three, because the products that are too small to matter are left out
/// unless all nine are asked for. The smallest products are summed first.
void expandPrecision(tpu::MatmulOp matmul, const isa::Generation& chip) {
  const tpu::Precision precision = matmul.getPrecision().value_or(tpu::Precision::bf16);
  if (precision == tpu::Precision::bf16) return;
  const int count = precision == tpu::Precision::bf16x3 ? 2 : 3;
  const int smallest = precision == tpu::Precision::bf16x9 ? 2 * (count - 1) : count - 1;
  matmul.removePrecisionAttr();
  Rewriter b(matmul, chip, Cause::kKernel);
  const SmallVector<Value> lhs = splitIntoBf16(b, matmul.getLhs(), count);
  const SmallVector<Value> rhs = splitIntoBf16(b, matmul.getRhs(), count);
  Value sum = matmul.getAcc();
  for (int smallness = smallest; smallness >= 0; --smallness) {
    for (int i = 0; i <= smallness; ++i) {
      if (i >= std::ssize(lhs) || smallness - i >= std::ssize(rhs)) continue;
      Operation* pass = b.clone(*matmul);
      pass->setOperands({lhs[i], rhs[smallness - i], sum});
      sum = pass->getResult(0);
    }
  }
  b.replaceWith(sum);
}

}  // namespace

void legalizeMatmul(tpu::MatmulOp matmul, const Policy& policy) {
  if (rewriteMatrixVector(matmul, policy.chip)) return;
  expandPrecision(withNativeTypes(matmul, policy), policy.chip);
}

}  // namespace tpusim::compiler
