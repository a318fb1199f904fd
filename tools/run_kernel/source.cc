#include "tools/run_kernel/source.h"

#include <filesystem>
#include <regex>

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
        "as docs/run-kernel.md shows",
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
  return {.device = options_.device,
          .compat = options_.compat,
          .layouts = options_.layouts,
          .passes = {passes.begin(), passes.end()},
          .input_shapes = input_shapes_,
          .xla_flags = xla_flags ? xla_flags : ""};
}

driver::Executable Source::compile(std::span<const std::string> passes) const {
  return driver::Executable(compiler::compile(contents_, options_.kernel, compileOptions(passes)),
                            options_.topology);
}

driver::Executable Source::compileAndDump() const {
  if (options_.dump_passes.empty()) return compile(options_.passes);
  StageWriter stages(options_.dump_passes, options_.kernel);
  compiler::CompileOptions dumping = compileOptions(options_.passes);
  dumping.after_pass = [&](std::string_view pass, const std::string& text) {
    stages.write(pass, "mlir", text);
  };
  driver::Executable executable(compiler::compile(contents_, options_.kernel, dumping),
                                options_.topology);
  for (const auto& kernel : executable.kernels()) {
    stages.write("lowered", "listing", isa::printListing(kernel->lowered()));
    stages.write("scheduled", "listing", isa::printListing(kernel->program()));
  }
  return executable;
}

bool Source::isPipeline() const {
  return !options_.mpmd_config.empty() || mpmd::isMpmdProgram(contents_);
}

pipeline::Pipeline Source::compilePipeline(
    const std::function<void(const std::string&)>& explain) const {
  const std::string& path = options_.mpmd_config;
  const mpmd::Config config =
      path.empty() ? mpmd::Config{options_.kernel} : mpmd::parseConfig(readText(path), path);
  pipeline::Options own{compileOptions(options_.passes), options_.topology, explain};
  std::optional<StageWriter> stages;
  if (!options_.dump_passes.empty()) {
    stages.emplace(options_.dump_passes, options_.kernel);
    own.compile.after_pass = [&](std::string_view pass, const std::string& text) {
      stages->write(pass, "mlir", text);
    };
  }
  return {contents_, options_.kernel, config, own};
}

}  // namespace tpusim::cli
