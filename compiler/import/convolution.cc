// A convolution as matmuls. With the input as [batch, positions..., features] and the kernel as
// [taps..., features, outputs], each tap multiplies a window of the padded input by its own matrix:
//
//     result[n, p, :] = sum over t of input[n, p * stride + t * dilation, :] x kernel[t, :, :]
#include "compiler/common/diagnostics.h"
#include "compiler/common/types.h"
#include "compiler/import/shorthands.h"
#include "isa/limits.h"

namespace tpusim::compiler {
namespace {

using Axes = SmallVector<int64_t>;

Axes joined(std::initializer_list<ArrayRef<int64_t>> parts) {
  Axes all;
  for (const ArrayRef<int64_t> part : parts) llvm::append_range(all, part);
  return all;
}

VectorType vectorTypeOf(Value vector) { return cast<VectorType>(vector.getType()); }
VectorType withShape(Value vector, ArrayRef<int64_t> shape) {
  return VectorType::get(shape, vectorTypeOf(vector).getElementType());
}
int64_t sizeOf(Value vector, size_t axis) { return vectorTypeOf(vector).getDimSize(axis); }

class Convolution {
 public:
  Convolution(ImplicitLocOpBuilder& builder, tpu::ConvOp op) : b_(builder), op_(op) {}

  Value expand() {
    const tpu::ConvDimensionsAttr dims = op_.getDimensionNumbers();
    const size_t spatial = dims.getInputSpatial().size();
    require(op_.getWindowStrides().size() == spatial && op_.getPadding().size() == 2 * spatial &&
            op_.getLhsDilation().size() == spatial && op_.getRhsDilation().size() == spatial &&
            op_.getWindowReversal().size() == spatial &&
            dims.getKernelSpatial().size() == spatial && dims.getOutputSpatial().size() == spatial);
    const Axes result_order =
        joined({dims.getOutputBatch(), dims.getOutputSpatial(), dims.getOutputFeature()});
    Value input =
        transposed(op_.getLhs(),
                   joined({dims.getInputBatch(), dims.getInputSpatial(), dims.getInputFeature()}));
    const Value kernel = transposed(
        op_.getRhs(),
        joined({dims.getKernelSpatial(), dims.getKernelInput(), dims.getKernelOutput()}));
    const Value start = transposed(op_.getAcc(), result_order);
    for (size_t axis = 0; axis < spatial; ++axis) input = dilatedAndPadded(input, axis);

    // A group takes its share of the input's features, or of its batch, and gives its share of the
    // result's features.
    const size_t features = spatial + 1;
    const bool splits_batch = op_.getBatchGroupCount() > 1;
    const auto groups =
        static_cast<int64_t>(splits_batch ? op_.getBatchGroupCount() : op_.getFeatureGroupCount());
    const auto shareOf = [&](Value whole, size_t axis, int64_t group) {
      require(groups > 0 && sizeOf(whole, axis) % groups == 0);
      const int64_t size = sizeOf(whole, axis) / groups;
      return slice(whole, axis, group * size, size);
    };
    SmallVector<Value> results;
    for (int64_t group = 0; group < std::max<int64_t>(groups, 1); ++group) {
      results.push_back(convolve(shareOf(input, splits_batch ? 0 : features, group),
                                 shareOf(kernel, features, group),
                                 shareOf(start, features, group)));
    }
    Axes back(result_order.size());
    for (const auto [position, axis] : llvm::enumerate(result_order))
      back[axis] = static_cast<int64_t>(position);
    return transposed(concatenated(results, features), back);
  }

 private:
  void require(bool condition) const {
    if (!condition)
      failAt(op_, ErrorKind::kInput, "the convolution's shapes and attributes do not agree");
  }

  Value convolve(Value input, Value kernel, Value start) {
    const ArrayRef<int64_t> shape = vectorTypeOf(start).getShape();
    const ArrayRef<int64_t> weights = vectorTypeOf(kernel).getShape();
    const int64_t rows = vectorTypeOf(start).getNumElements() / shape.back();
    const int64_t depth = weights.end()[-2];
    require(sizeOf(input, 0) == shape[0] && vectorTypeOf(input).getShape().back() == depth &&
            weights.back() == shape.back());
    Value sum = reshaped(start, {rows, shape.back()});
    forEachIndex(Shape(weights.begin(), weights.end() - 2), [&](const Index& tap) {
      Value window = input;
      Value matrix = kernel;
      for (size_t axis = 0; axis < tap.size(); ++axis) {
        window = strided(window, axis + 1, tap[axis] * op_.getRhsDilation()[axis], shape[axis + 1],
                         op_.getWindowStrides()[axis]);
        matrix =
            slice(matrix, axis,
                  op_.getWindowReversal()[axis] ? weights[axis] - 1 - tap[axis] : tap[axis], 1);
      }
      auto product =
          tpu::MatmulOp::create(b_, sum.getType(),
                                ValueRange{reshaped(window, {rows, depth}),
                                           reshaped(matrix, {depth, shape.back()}), sum});
      if (op_.getPrecision()) product.setPrecision(op_.getPrecision());
      sum = product;
    });
    return reshaped(sum, shape);
  }

  Value dilatedAndPadded(Value input, size_t spatial_axis) {
    const size_t axis = spatial_axis + 1;
    if (const int64_t gap = op_.getLhsDilation()[spatial_axis] - 1; gap > 0) {
      SmallVector<Value> pieces;
      for (int64_t i = 0; i < sizeOf(input, axis); ++i) {
        if (i > 0) pieces.push_back(zeros(input, axis, gap));
        pieces.push_back(slice(input, axis, i, 1));
      }
      input = concatenated(pieces, axis);
    }
    // Negative padding removes elements.
    const int64_t before = op_.getPadding()[2 * spatial_axis];
    const int64_t after = op_.getPadding()[2 * spatial_axis + 1];
    SmallVector<Value> pieces{input};
    if (before > 0) pieces.insert(pieces.begin(), zeros(input, axis, before));
    if (after > 0) pieces.push_back(zeros(input, axis, after));
    return slice(concatenated(pieces, axis), axis, std::max<int64_t>(-before, 0),
                 sizeOf(input, axis) + before + after);
  }

  VectorType resized(Value vector, size_t axis, int64_t size) const {
    require(size > 0 && size < limits::kUnrolledOperations);
    return VectorType::Builder(vectorTypeOf(vector)).setDim(axis, size);
  }

  Value zeros(Value like, size_t axis, int64_t size) {
    return arith::ConstantOp::create(b_, b_.getZeroAttr(resized(like, axis, size)));
  }

  Value slice(Value vector, size_t axis, int64_t first, int64_t size) {
    require(first >= 0 && first + size <= sizeOf(vector, axis));
    if (size == sizeOf(vector, axis)) return vector;
    const VectorType type = resized(vector, axis, size);
    Axes starts(type.getRank(), 0);
    starts[axis] = first;
    return vector::ExtractStridedSliceOp::create(b_, vector, starts, type.getShape(),
                                                 Axes(type.getRank(), 1));
  }

  Value strided(Value vector, size_t axis, int64_t first, int64_t count, int64_t stride) {
    if (stride == 1) return slice(vector, axis, first, count);
    SmallVector<Value> pieces;
    for (int64_t i = 0; i < count; ++i)
      pieces.push_back(slice(vector, axis, first + i * stride, 1));
    return concatenated(pieces, axis);
  }

  Value concatenated(ArrayRef<Value> pieces, size_t axis) {
    if (pieces.size() == 1) return pieces.front();
    int64_t size = 0;
    for (const Value piece : pieces) size += sizeOf(piece, axis);
    return tpu::ConcatenateOp::create(b_, resized(pieces.front(), axis, size), pieces,
                                      static_cast<uint32_t>(axis));
  }

  Value reshaped(Value vector, ArrayRef<int64_t> shape) {
    return b_.createOrFold<vector::ShapeCastOp>(withShape(vector, shape), vector);
  }

  Value transposed(Value vector, const Axes& order) {
    const auto identity = llvm::to_vector(llvm::seq<int64_t>(vectorTypeOf(vector).getRank()));
    require(std::ranges::is_permutation(order, identity));
    if (order == identity) return vector;
    const Axes shape =
        llvm::map_to_vector(order, [&](int64_t axis) { return sizeOf(vector, axis); });
    return tpu::TransposeOp::create(b_, withShape(vector, shape), vector, order);
  }

  ImplicitLocOpBuilder& b_;
  tpu::ConvOp op_;
};

}  // namespace

Value expandConvolution(ImplicitLocOpBuilder& b, tpu::ConvOp conv) {
  return Convolution(b, conv).expand();
}

}  // namespace tpusim::compiler
