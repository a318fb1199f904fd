// Sound bytecode of every version is read as it was written, and damaged bytecode is refused.
#include <gmock/gmock.h>
#include <mlir/Bytecode/BytecodeWriter.h>
#include <mlir/Bytecode/Encoding.h>

#include <random>

#include "compiler/common/diagnostics.h"
#include "compiler/common/passes.h"
#include "compiler/import/parse.h"

namespace tpusim::compiler {
namespace {

using testing::HasSubstr;

constexpr const char* kModule = R"(
module attributes {a.list = [7, 7, 7, 7, 7, 7, 7, 7, 7], a.rest = {b = @f::@g, c = "s" : i8, d}} {
  func.func @f(%x: i32, %y: memref<8x128xf8E5M2, #tpu.memory_space<vmem>>) -> i32 {
    %a = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : vector<2x2xf32> loc("k.py":1:2 to 3:4)
    %b = arith.constant dense<[true, false, true]> : vector<3xi1> loc(fused["a", "k.py":5:6])
    %c:2 = "a.b"(%x, %x) ({
    ^first(%z: index loc(callsite("b" at "c"))):
      "a.c"(%x, %z, %z)[^second] {sizes = array<i32: 1, 2>, half = 0.5 : bf16} : (i32, index, index) -> ()
    ^second:
      "a.d"(%x) {type = tuple<complex<f32>, tensor<4xui8>, memref<2xf16>>} : (i32) -> ()
    }) : (i32, i32) -> (i32, i32)
    %d = arith.addi %c#0, %c#0 : i32
    "a.e"(%d, %d, %d, %d, %d, %d, %c#0) : (i32, i32, i32, i32, i32, i32, i32) -> ()
    return %d : i32
  }
})";

class Bytecode : public testing::Test {
 protected:
  Bytecode() {
    mlir::DialectRegistry registry;
    registerDialects(registry);
    context_.appendDialectRegistry(registry);
    context_.allowUnregisteredDialects();
  }

  mlir::OwningOpRef<ModuleOp> parse(StringRef contents) {
    return parseModule(contents, "k.bc", &context_, Provenance::kFile);
  }

  /// With uses out of their usual order, which bytecode then records.
  std::string bytecodeOf(StringRef text, int64_t version = mlir::bytecode::kVersion) {
    auto module = parse(text);
    module->walk([](Operation* op) {
      for (mlir::OpOperand& operand : op->getOpOperands().take_front(1)) operand.set(operand.get());
    });
    mlir::BytecodeWriterConfig config;
    config.setDesiredBytecodeVersion(version);
    std::string bytes;
    llvm::raw_string_ostream stream(bytes);
    EXPECT_TRUE(mlir::succeeded(mlir::writeBytecodeToFile(*module, stream, config)));
    return bytes;
  }

  /// The module with its locations, or else the refusal.
  std::string outcomeOf(StringRef contents) {
    try {
      std::string text;
      llvm::raw_string_ostream stream(text);
      parse(contents)->print(stream, mlir::OpPrintingFlags().enableDebugInfo());
      return text;
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::kInput);
      return error.what();
    }
  }

 private:
  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
};

TEST_F(Bytecode, EveryVersionIsRead) {
  for (int64_t version = 0; version <= mlir::bytecode::kVersion; ++version)
    EXPECT_EQ(outcomeOf(bytecodeOf(kModule, version)), outcomeOf(kModule)) << version;
}

TEST_F(Bytecode, EveryCutIsRefused) {
  const std::string bytes = bytecodeOf(kModule, 0);
  for (size_t size = 4; size < bytes.size(); size += 7)
    EXPECT_THAT(outcomeOf(bytes.substr(0, size)), HasSubstr("k.bc is damaged or cut")) << size;
}

TEST_F(Bytecode, AByteOrderMarkDoesNotHideIt) {
  EXPECT_THAT(outcomeOf("\xef\xbb\xbf" + bytecodeOf(kModule).substr(0, 100)),
              HasSubstr("k.bc is damaged or cut"));
}

TEST_F(Bytecode, AChangedByteGivesAModuleOrARefusal) {
  std::mt19937 random(1);
  const std::string sound = bytecodeOf(kModule);
  for (int trial = 0; trial < 150; ++trial) {
    std::string bytes = sound;
    char& byte = bytes[4 + random() % (bytes.size() - 4)];
    byte = static_cast<char>(byte ^ (1 << random() % 8));
    EXPECT_THAT(outcomeOf(bytes), testing::AnyOf(HasSubstr("module"), HasSubstr("k.bc")));
  }
}

}  // namespace
}  // namespace tpusim::compiler
