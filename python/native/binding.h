// What the files of `tpusim._native` share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include "sim/launch.h"

namespace tpusim::python {

namespace nb = nanobind;

/// Arrays come as their bytes, because the buffer protocol knows no bf16, fp8 or int4.
using InputBytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using OutputBytes = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// Paths come as bytes, since they need not be valid UTF-8.
inline std::string pathOf(const nb::bytes& path) { return {path.c_str(), path.size()}; }

/// As bytes, since a name in a kernel need not be valid UTF-8.
inline nb::bytes withoutGil(const std::function<std::string()>& render) {
  std::string text;
  {
    const nb::gil_scoped_release released;
    text = render();
  }
  return nb::bytes(text.data(), text.size());
}

/// Kernels, sessions and their launches.
void bindSession(nb::module_& module);
void bindProgram(nb::module_& module);

}  // namespace tpusim::python
