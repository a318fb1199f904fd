// Changes to how the grid is run, which leave the kernel's body alone.
#include <fmt/ranges.h>

#include "compiler/advice/editor.h"

namespace tpusim::compiler {
namespace {

/// Whether each step along an axis of the grid has its own block of every output.
bool separatesOutputs(const Editor& editor, size_t grid_axis) {
  for (const auto [number, window] : llvm::enumerate(editor.kernel().windows)) {
    const auto follows = [&](int64_t axis) { return gridAxisOf(window, axis) == grid_axis; };
    if (editor.isOutput(number) && llvm::none_of(llvm::seq(window.type.getRank()), follows))
      return false;
  }
  return true;
}

}  // namespace

void tryBothCores(Editor& editor) {
  using enum tpu::DimensionSemantics;
  const auto present = editor.function()->getAttrOfType<mlir::ArrayAttr>(tpu::kSemanticsAttr);
  const auto isArbitrary = [](tpu::DimensionSemanticsAttr each) {
    return each.getValue() == arbitrary;
  };
  if (!editor.chip().megacore || editor.function()->hasAttr(tpu::kCoresAttr) ||
      (present && !llvm::all_of(present.getAsRange<tpu::DimensionSemanticsAttr>(), isArbitrary)))
    return;
  SmallVector<mlir::Attribute> semantics;
  std::vector<std::string_view> words;
  bool is_parallel = true;
  for (size_t axis = 0; axis < editor.kernel().grid.size(); ++axis) {
    is_parallel = is_parallel && separatesOutputs(editor, axis);
    if (axis == 0 && !is_parallel) return;
    semantics.push_back(tpu::DimensionSemanticsAttr::get(editor.function().getContext(),
                                                         is_parallel ? parallel : arbitrary));
    words.emplace_back(is_parallel ? R"("parallel")" : R"("arbitrary")");
  }
  if (words.empty()) return;
  const std::string message = fmt::format(
      "Use both cores with `pltpu.CompilerParams(dimension_semantics=({}{}))`, if no step along a "
      "parallel axis needs what an earlier one left in scratch.",
      fmt::join(words, ", "), words.size() == 1 ? "," : "");
  editor.attempt({"cores", "cores", editor.place(), message}, [&](const KernelCopy& draft) {
    draft.kernel()->setAttr(tpu::kSemanticsAttr,
                            mlir::ArrayAttr::get(draft.module().getContext(), semantics));
    return true;
  });
}

/// Tries double buffering. `pallas_call` allows only one buffer or two, so this applies only to
/// windows that have one.
void tryTwoBuffers(Editor& editor) {
  const auto parameters = editor.function()->getAttrOfType<mlir::ArrayAttr>("window_params");
  SmallVector<size_t> single;
  std::vector<std::string> names;
  for (const auto [number, window] : llvm::enumerate(editor.kernel().windows)) {
    const auto mode = window.index_map ? cast<mlir::DictionaryAttr>(parameters[number])
                                             .getAs<tpu::PipelineModeAttr>("pipeline_mode")
                                       : nullptr;
    const auto moves = [&](int64_t axis) { return gridAxisOf(window, axis).has_value(); };
    if (!mode || mode.getValue() != tpu::PipelineMode::synchronous || window.is_revisited ||
        llvm::none_of(llvm::seq(window.type.getRank()), moves))
      continue;
    single.push_back(number);
    names.push_back(editor.nameOf(number));
  }
  if (single.empty()) return;
  const std::string message = fmt::format(
      "Use `pipeline_mode=pl.Buffered(2)` for {}, so that copies overlap with the steps.",
      fmt::join(names, ", "));
  editor.attempt({"buffers", "buffers", editor.place(), message}, [&](const KernelCopy& draft) {
    for (const size_t window : single) draft.setWindowParameter(window, "pipeline_mode", nullptr);
    return true;
  });
}

}  // namespace tpusim::compiler
