#include "compiler/mpmd/program.h"

#include <mlir/Pass/PassInstrumentation.h>

#include "compiler/common/diagnostics.h"
#include "compiler/import/parse.h"
#include "compiler/mpmd/flatten/export.h"
#include "compiler/mpmd/passes.h"

namespace tpusim::mpmd {
namespace {

/// The diagnostics that MLIR and the passes have emitted so far.
struct Messages {
  std::vector<Error> errors;
  std::vector<Warning> warnings;

  void add(mlir::Diagnostic& diagnostic, const ImportOptions& options) {
    const isa::Site site = compiler::siteOf(diagnostic.getLocation());
    const std::string text = diagnostic.str();
    if (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error) {
      errors.push_back(compiler::errorOf(diagnostic));
    } else if (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Warning) {
      warnings.push_back({"schedule", text, site.location()});
    } else if (options.explain) {
      options.explain(site.line > 0 ? fmt::format("{}: {}", site.location(), text) : text);
    }
  }

  /// The first error, with the text of the others added to its message.
  ErrorFields joinedErrors() const {
    if (errors.empty()) return {ErrorKind::kInput};
    ErrorFields fields = errors.front().fields();
    for (const Error& error : llvm::drop_begin(errors))
      fields.message += fmt::format("\n{}", error.what());
    return fields;
  }
};

class Watcher : public mlir::PassInstrumentation {
 public:
  Watcher(const ImportOptions& options, std::string& failed) : options_(options), failed_(failed) {}

  void runAfterPassFailed(mlir::Pass* pass, Operation* /*op*/) override {
    failed_ = pass->getArgument();
  }

  void runAfterPass(mlir::Pass* pass, Operation* op) override {
    if (!options_.after_pass) return;
    std::string text;
    llvm::raw_string_ostream stream(text);
    op->print(stream, mlir::OpPrintingFlags().enableDebugInfo());
    options_.after_pass(pass->getArgument(), text);
  }

 private:
  const ImportOptions& options_;
  std::string& failed_;
};

}  // namespace

bool isMpmdProgram(std::string_view contents) {
  const StringRef text = contents;
  return text.contains("#mpmd.topology<") || text.contains("mpmd.named_computation");
}

ImportedProgram importProgram(std::string_view contents, const std::string& name,
                              const Config& config, const ImportOptions& options) {
  mlir::DialectRegistry registry;
  registerDialects(registry);
  mlir::MLIRContext context(registry, mlir::MLIRContext::Threading::DISABLED);
  context.allowUnregisteredDialects();
  context.printOpOnDiagnostic(false);
  context.loadAllAvailableDialects();
  Messages messages;
  const mlir::ScopedDiagnosticHandler handler(
      &context, [&](mlir::Diagnostic& each) { messages.add(each, options); });

  const auto [module, unknown] =
      compiler::tryParseModule(contents, name, &context, options.provenance);
  if (unknown) compiler::unsupportedByName(*unknown, unknown->what);
  if (!module) {
    throw Error(messages.joinedErrors())
        .prefixed(fmt::format("{} is not valid MLIR, or is cut short", name));
  }
  applyTopology(*module, config);

  mlir::PassManager manager(&context, ModuleOp::getOperationName());
  std::string failed_pass;
  manager.addInstrumentation(std::make_unique<Watcher>(options, failed_pass));
  addImportPipeline(manager, config, {.explains = options.explain != nullptr});
  manager.addPass(createPipelineSchedulerPass({config.schedule}));
  if (mlir::failed(manager.run(*module))) {
    // The real compiler also refuses what inference cannot place. Any other error is a mistake in
    // the config.
    ErrorFields error = messages.joinedErrors();
    if (error.kind == ErrorKind::kInput && StringRef(failed_pass).contains("infer-mesh"))
      error.kind = ErrorKind::kRefusal;
    throw Error(std::move(error));
  }
  ImportedProgram program = exportProgram(*module);
  program.warnings = config.warnings;
  llvm::append_range(program.warnings, messages.warnings);
  return program;
}

}  // namespace tpusim::mpmd
