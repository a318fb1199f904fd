// `tpusim._native_mx`: the codec and the condition, for `tpusim.mx` alone. `tpusim._native`, which
// the package loads first, translates the errors.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "compiler/mx/condition.h"
#include "isa/error.h"
#include "tools/mx/codec.h"

namespace tpusim::python {
namespace {

namespace nb = nanobind;

template <typename T>
using Flat = nb::ndarray<T, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

void checkSizes(size_t values, size_t bytes, size_t scales) {
  if (values != scales * mx::kBlock || bytes != scales * mx::kBlockBytes)
    badInput("{} scales do not go with {} values in {} bytes", scales, values, bytes);
}

void quantize(Flat<const uint32_t> values, Flat<uint8_t> blocks, Flat<uint8_t> scales) {
  checkSizes(values.size(), blocks.size(), scales.size());
  const nb::gil_scoped_release released;
  mx::quantize(values.data(), scales.size(), blocks.data(), scales.data());
}

void dequantize(Flat<const uint8_t> blocks, Flat<const uint8_t> scales, Flat<uint32_t> values) {
  checkSizes(values.size(), blocks.size(), scales.size());
  const nb::gil_scoped_release released;
  mx::dequantize(blocks.data(), scales.data(), scales.size(), values.data());
}

mx::Underflow underflowOf(bool flush_to_zero) {
  return flush_to_zero ? mx::Underflow::kFlushToZero : mx::Underflow::kGradual;
}

std::pair<uint32_t, uint32_t> blockDot(const std::string& tree, const std::vector<int>& a,
                                       const std::vector<int>& b, int scale_a, int scale_b,
                                       bool flush_to_zero) {
  const mx::BlockDot results =
      mx::blockDot(mx::Tree::parse(tree), {a, scale_a}, {b, scale_b}, underflowOf(flush_to_zero));
  return {results.direct, results.factored};
}

std::optional<std::tuple<std::string, std::vector<int>, std::vector<int>, int, int>>
findCounterexample(const std::string& tree, const std::string& scale_a, const std::string& scale_b,
                   bool flush_to_zero) {
  const std::optional<mx::Counterexample> found =
      mx::findCounterexample(mx::Tree::parse(tree), mx::CodeRange::parse(scale_a, "scale_a"),
                             mx::CodeRange::parse(scale_b, "scale_b"), underflowOf(flush_to_zero));
  if (!found) return std::nullopt;
  return {{found->reason, found->a.elements, found->b.elements, found->a.scale, found->b.scale}};
}

}  // namespace
}  // namespace tpusim::python

NB_MODULE(_native_mx, module) {  // NOLINT
  module.def("quantize", tpusim::python::quantize);
  module.def("dequantize", tpusim::python::dequantize);
  module.def("block_dot", tpusim::python::blockDot);
  module.def("find_counterexample", tpusim::python::findCounterexample);
}
