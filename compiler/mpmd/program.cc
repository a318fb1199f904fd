#include "compiler/mpmd/program.h"

#include <mlir/Pass/PassInstrumentation.h>

#include "compiler/import/parse.h"
#include "compiler/mpmd/passes.h"
#include "compiler/mpmd/read/read.h"

namespace tpusim::mpmd {
namespace {

/// What MLIR has said so far.
struct Messages {
  std::vector<std::string> errors;
  std::vector<Warning> warnings;

  void add(mlir::Diagnostic& diagnostic, const ImportOptions& options) {
    const isa::Site site = siteOf(diagnostic.getLocation());
    const std::string text = diagnostic.str();
    const std::string line = site.line > 0 ? fmt::format("{}: {}", site.location(), text) : text;
    if (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Error) {
      errors.push_back(line);
      if (const StringRef name =
              StringRef(text).split("custom op '").second.split("' is unknown").first;
          StringRef(text).contains("' is unknown") && name.contains('.'))
        unknown = {site.file, site.line, name.str()};
    } else if (diagnostic.getSeverity() == mlir::DiagnosticSeverity::Warning) {
      warnings.push_back({"schedule", text, site.location()});
    } else if (options.explain) {
      options.explain(line);
    }
  }

  /// An operation that the parser has no syntax for.
  std::optional<isa::Site> unknown;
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

tile::Graph importProgram(std::string_view contents, const std::string& name, const Config& config,
                          const ImportOptions& options) {
  mlir::DialectRegistry registry;
  registerDialects(registry);
  mlir::MLIRContext context(registry, mlir::MLIRContext::Threading::DISABLED);
  context.allowUnregisteredDialects();
  context.printOpOnDiagnostic(false);
  context.loadAllAvailableDialects();
  Messages messages;
  const mlir::ScopedDiagnosticHandler handler(
      &context, [&](mlir::Diagnostic& each) { messages.add(each, options); });

  const mlir::OwningOpRef<ModuleOp> module =
      compiler::tryParseModule(contents, name, &context, options.provenance);
  if (messages.unknown)
    tile::unsupportedAt(*messages.unknown, fmt::format("`{}`", messages.unknown->what));
  if (!module)
    badInput("{} is not valid MLIR, or is cut short: {}", name, fmt::join(messages.errors, "\n"));
  applyTopology(*module, config);

  mlir::PassManager manager(&context, ModuleOp::getOperationName());
  std::string failed_pass;
  manager.addInstrumentation(std::make_unique<Watcher>(options, failed_pass));
  addImportPipeline(manager, config, {.explains = options.explain != nullptr});
  manager.addPass(createPipelineSchedulerPass({config.schedule}));
  if (mlir::failed(manager.run(*module))) {
    // What inference cannot place, the real compiler refuses too. The rest is a fault of the
    // config.
    fail(StringRef(failed_pass).contains("infer-mesh") ? ErrorKind::kRefusal : ErrorKind::kInput,
         "{}", fmt::join(messages.errors, "\n"));
  }
  tile::Graph graph = readGraph(module.get().lookupSymbol<FuncOp>("main"));
  llvm::append_range(graph.warnings, config.warnings);
  llvm::append_range(graph.warnings, messages.warnings);
  return graph;
}

}  // namespace tpusim::mpmd
