#include "compiler/compile.h"

#include <mlir/Tools/Plugins/PassPlugin.h>

#include <filesystem>

#include "compiler/advice/advice.h"
#include "compiler/borrowed_context.h"
#include "compiler/common/passes.h"
#include "compiler/common/types.h"
#include "compiler/import/import.h"
#include "compiler/import/parse.h"
#include "compiler/import/xla_flags.h"
#include "compiler/pipeline/pipeline.h"
#include "compiler/program/program.h"
#include "compiler/registration.h"
#include "isa/listing.h"

namespace tpusim::compiler {
namespace {

plan::Plan fromListing(std::string_view text, const std::string& name,
                       const CompileOptions& options) {
  if (!options.passes.empty() || options.after_pass)
    badInput("{} is a listing, which no MLIR pass can run on", name);
  isa::Program program = isa::parseListing(text, name);
  isa::Generation chip =
      isa::loadGeneration(options.device.empty() ? program.device : options.device);
  try {
    return plan::planOf(std::move(program), std::move(chip));
  } catch (const Error& error) {
    throw error.within(name);
  }
}

plan::Plan compileKernels(ModuleOp module, const CompileOptions& options) {
  const std::optional<Warning> warning =
      importModule(module, options.input_shapes, options.provenance);
  applyXlaFlags(module, options.xla_flags);
  if (!options.checks_hbm) {
    for (func::FuncOp kernel : kernelsOf(module))
      kernel->setAttr(tpu::kHbmPlannedAttr, mlir::UnitAttr::get(module.getContext()));
  }
  plan::Plan plan = compileImported(module, options);
  if (warning) plan.warnings.push_back(*warning);
  return plan;
}

/// Keeps an input, and reads it again only if advice is asked for.
class VariantSource {
 public:
  VariantSource(std::string_view contents, CompileOptions options)
      : contents_(contents), options_(std::move(options)), device_written_(deviceWritten()) {}

  void make(size_t kernel, const plan::Bottlenecks& bottlenecks,
            const std::function<void(plan::Variant)>& take) {
    if (deviceWritten() != device_written_) return;  // The variants would be for another chip.
    std::call_once(has_read_, [&] {
      const BorrowedContext context(contents_.size());
      const mlir::OwningOpRef<ModuleOp> module = parse(contents_, context);
      importModule(*module, options_.input_shapes, options_.provenance);
      applyXlaFlags(*module, options_.xla_flags);
      kernels_ = kernelModulesOf(*module);
    });
    const BorrowedContext context(kernels_.at(kernel).size());
    makeVariants(*parse(kernels_[kernel], context), options_, bottlenecks, take);
  }

 private:
  std::filesystem::file_time_type deviceWritten() const {
    std::error_code is_no_file;
    return std::filesystem::last_write_time(options_.device, is_no_file);
  }

  /// The text has been parsed safely once, so no child process is needed this time.
  static mlir::OwningOpRef<ModuleOp> parse(std::string_view text, const BorrowedContext& context) {
    return parseModule(text, "the kernel", context.get(), Provenance::kThisProcess);
  }

  std::string contents_;
  CompileOptions options_;
  std::filesystem::file_time_type device_written_;
  std::once_flag has_read_;
  std::vector<std::string> kernels_;
};

void addVariants(plan::Plan& plan, std::string_view contents, const CompileOptions& options,
                 const std::string& device) {
  const auto source =
      std::make_shared<VariantSource>(contents, CompileOptions{.device = device,
                                                               .compat = options.compat,
                                                               .layouts = options.layouts,
                                                               .input_shapes = options.input_shapes,
                                                               .provenance = options.provenance,
                                                               .xla_flags = options.xla_flags});
  for (size_t kernel = 0; kernel < plan.kernels.size(); ++kernel)
    plan.variants.emplace_back(std::bind_front(&VariantSource::make, source, kernel));
}

}  // namespace

plan::Plan compile(std::string_view contents, const std::string& name,
                   const CompileOptions& options) try {
  if (options.layouts != "best" && options.layouts != "mosaic")
    badInput("layouts must be mosaic or best, not '{}'", options.layouts);
  if (isa::isListing(contents)) return fromListing(contents, name, options);

  registerPasses();
  const BorrowedContext context(contents.size());
  const mlir::OwningOpRef<ModuleOp> module =
      parseModule(contents, name, context.get(), options.provenance);
  if (module.get().getBody()->empty()) badInput("{} is empty", name);
  if (options.is_program || program::isProgram(*module))
    return program::compileProgram(*module, options, compileKernels);
  plan::Plan plan = compileKernels(*module, options);
  if (options.passes.empty())
    addVariants(plan, contents, options, deviceFor(*module, options.device));
  return plan;
} catch (const std::bad_alloc&) {
  outOfMemoryCompiling(name);
}

void outOfMemoryCompiling(std::string_view name) {
  throw Error(
      {.kind = ErrorKind::kUnsupported,
       .message = fmt::format("this machine ran out of memory while compiling {}.", name),
       .remedy =
           "A kernel is unrolled to an instruction for each vreg: use smaller blocks, or a loop."});
}

std::vector<std::string> splitPipeline(std::string_view pipeline) {
  std::vector<std::string> passes;
  std::vector<std::string> anchors;
  std::string current;
  const auto flush = [&] {
    std::string pass = StringRef(std::exchange(current, "")).trim().str();
    if (pass.empty()) return;
    for (size_t depth = anchors.size(); depth-- > 0;) {
      if (depth > 0 || anchors[0] != ModuleOp::getOperationName())
        pass = fmt::format("{}({})", anchors[depth], pass);
    }
    passes.push_back(pass);
  };
  const auto unbalanced = [&] {
    badInput("the brackets of the pipeline '{}' do not match", pipeline);
  };
  int braces = 0;
  for (const char c : pipeline) {
    braces += (c == '{' ? 1 : 0) - (c == '}' ? 1 : 0);
    if (braces > 0 || (c != '(' && c != ')' && c != ',')) {
      current += c;
    } else if (c == '(') {
      anchors.push_back(StringRef(std::exchange(current, "")).trim().str());
    } else if (c == ',') {
      flush();
    } else {
      if (anchors.empty()) unbalanced();
      flush();
      anchors.pop_back();
    }
  }
  if (braces != 0 || !anchors.empty()) unbalanced();
  flush();
  return passes;
}

void loadPassPlugin(const std::string& path) {
#ifdef TPUSIM_SELF_CONTAINED
  // The plugin would register its passes with an MLIR of its own.
  badInput("cannot load the plugin {}: the wheel's tools take none. Use those of `cmake --install`",
           path);
#else
  // Without a folder, the loader would search its own paths and not the working directory.
  llvm::Expected<mlir::PassPlugin> plugin =
      mlir::PassPlugin::load(std::filesystem::absolute(path).string());
  if (!plugin) badInput("cannot load the plugin {}: {}", path, llvm::toString(plugin.takeError()));
  plugin->registerPassRegistryCallbacks();
#endif
}

}  // namespace tpusim::compiler
