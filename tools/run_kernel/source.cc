#include "tools/run_kernel/source.h"

#include <filesystem>
#include <regex>

#include "compiler/compile.h"
#include "compiler/mpmd/program.h"
#include "isa/files.h"
#include "isa/listing.h"
#include "kernels/built_in.h"

namespace tpusim::cli {
namespace {

namespace fs = std::filesystem;

/// Writes the numbered files of `--dump-passes`.
class StageWriter {
 public:
  StageWriter(fs::path folder, const std::string& source) : folder_(std::move(folder)) {
    std::error_code error;
    fs::create_directories(folder_, error);
    if (error) badInput("cannot make the folder {}: {}", folder_.string(), error.message());
    if (fs::equivalent(fs::absolute(source).parent_path(), folder_, error) &&
        std::regex_match(fs::path(source).filename().string(), kStage)) {
      badInput("--dump-passes could overwrite {}; give it another folder", source);
    }
  }

  void write(std::string_view name, std::string_view extension, const std::string& text) {
    writeFile(folder_ / fmt::format("{:02}-{}.{}", count_++, name, extension), text);
  }

 private:
  static inline const std::regex kStage{R"([0-9]{2}-.*\.(mlir|listing))"};
  fs::path folder_;
  int count_ = 0;
};

/// Catches the two kinds of file that people most often give in a kernel's place.
void requireKernel(const std::string& path) {
  const fs::path extension = fs::path(path).extension();
  if (extension == ".py" || extension == ".ipynb") {
    badInput(
        "{} is Python. Run it inside `with tpusim.device(...)`, or save the kernel that it lowers, "
        "as docs/how-to/run-kernel.md shows",
        path);
  }
  if (extension == ".npy" || extension == ".npz" || extension == ".safetensors")
    badInput("{} holds arrays. Name the kernel first, and give those with --input", path);
}

std::string contentsOf(const std::string& kernel) {
  if (kernel == "-") return readText("/dev/stdin");
  std::error_code ignored;
  if (!fs::exists(kernel, ignored) || fs::is_directory(kernel, ignored)) {
    if (const auto built_in = kernels::builtIn(kernel)) return std::string(*built_in);
    if (kernel.find_first_of("./") == std::string::npos) {
      badInput("'{}' is neither a file nor one of the built-in kernels: {}", kernel,
               kernels::builtInNames());
    }
  }
  requireKernel(kernel);
  return readText(kernel);
}

}  // namespace

Source::Source(const Options& options, std::vector<Shape> input_shapes)
    : Source(options, std::move(input_shapes), contentsOf(options.kernel)) {}

Source::Source(const Options& options, std::vector<Shape> input_shapes, std::string contents)
    : options_(options), input_shapes_(std::move(input_shapes)), contents_(std::move(contents)) {}

Source Source::with(const Options& options) const {
  return {options, input_shapes_,
          options.kernel == options_.kernel ? contents_ : contentsOf(options.kernel)};
}

compiler::CompileOptions Source::compileOptions(std::span<const std::string> passes) const {
  const char* xla_flags = std::getenv("LIBTPU_INIT_ARGS");
  compiler::CompileOptions options{.device = options_.device,
                                   .compat = options_.compat,
                                   .layouts = options_.layouts,
                                   .input_shapes = input_shapes_,
                                   .xla_flags = xla_flags ? xla_flags : "",
                                   .with_debug_info = options_.debug || options_.debug_nans,
                                   .topology = options_.topology};
  for (const std::string& pass : passes) options.passes.push_back({pass});
  return options;
}

runtime::Executable Source::compile(std::span<const std::string> passes) const {
  return runtime::Executable(compiler::compile(contents_, options_.kernel, compileOptions(passes)),
                             options_.topology);
}

runtime::Executable Source::compileAndDump(
    const std::function<void(const std::string&)>& explain) const {
  compiler::CompileOptions compiling = compileOptions(options_.passes);
  std::optional<StageWriter> stages;
  if (!options_.dump_passes.empty()) {
    stages.emplace(options_.dump_passes, options_.kernel);
    compiling.after_pass = [&](std::string_view pass, const std::string& text) {
      stages->write(pass, "mlir", text);
    };
  }
  if (isMpmd()) {
    const std::string& path = options_.mpmd_config;
    const mpmd::Config config =
        path.empty() ? mpmd::Config{options_.kernel} : mpmd::parseConfig(readText(path), path);
    return runtime::compileMpmd(contents_, options_.kernel, config,
                                {compiling, options_.topology, explain});
  }
  runtime::Executable executable(compiler::compile(contents_, options_.kernel, compiling),
                                 options_.topology);
  if (!stages || executable.plan().is_program) return executable;
  for (const auto& kernel : executable.kernels()) {
    stages->write("lowered", "listing", isa::printListing(kernel->lowered()));
    stages->write("scheduled", "listing", isa::printListing(kernel->program()));
  }
  return executable;
}

bool Source::isMpmd() const {
  return !options_.mpmd_config.empty() || mpmd::isMpmdProgram(contents_);
}

}  // namespace tpusim::cli
