// The part of `tpusim._native` that `tpusim.mpmd` uses.
#pragma once

#include <nanobind/nanobind.h>

namespace tpusim::python {

void bindPipeline(nanobind::module_& module);

}  // namespace tpusim::python
