// Compiled blocks against the interpreter, on random loops.
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <random>

#include "compiler/schedule/schedule.h"
#include "isa/listing.h"
#include "sim/dataflow/partition.h"
#include "sim/run.h"

namespace tpusim::sim {
namespace {

constexpr int kLines = 256;
constexpr int kWords = kLines * isa::TensorCore::kLanes;
constexpr int kLoopBlock = 3;

/// A loop of eight trips over random instructions. b2 holds the operand and becomes the result, and
/// b4 is scratch that starts unwritten. v1 and v2 go round the loop.
class RandomLoop {
 public:
  RandomLoop(unsigned seed, const isa::Generation& chip) : random_(seed), chip_(chip) {
    // The window of one trip: the same each time, overlapping the fixed accesses, or beyond them.
    const int step = pick({0, 1, 8});
    const int start = pick({0, 128, 128, 128});
    emit(fmt::format("s3 = smul.s32 s0, {}", step));
    emit(fmt::format("s4 = sadd.s32 s3, {}", start));
    uses_scratch_ = below(3) == 0;
    const bool has_chains = below(2) == 0;
    for (int left = pick({20, 100, 400}); left > 0; --left) {
      if (has_chains && left % 10 == 0) {
        chain_ = 8 * below(8);
        vregs_ = {define("vld " + address(false))};
      }
      addInstruction();
    }
    const std::array carried{define("vmov " + anyVreg()), define("vmov " + anyVreg())};
    emit("v1 = vmov " + carried[0]);
    emit("v2 = vmov " + carried[1]);
  }

  std::string listing() const {
    return fmt::format(R"(tpusim-listing 1
kernel "random" device:"{0}" vmem_limit:16777216
buffer b0 "in" hbm input f32[{1},128] tiling:2x8 operand:0
buffer b1 "out" hbm output f32[{1},128] tiling:2x8 result:0
buffer b2 "x" vmem scratch f32[{1},128] tiling:2x8
buffer b3 "done" sflag scratch s32[1]
buffer b4 "scratch" vmem scratch f32[{1},128] tiling:2x8
site @0 "random.py" 1 "kernel"
L0:
  dma.general b0[0:{1}, 0:128] -> b2[0:{1}, 0:128], [b3 + 0]
L1:
  vwait.ge [b3 + 0], {2}
L2:
  s0 = smov 0
  v1 = vmov 0
  v2 = vmov 0x3f800000
L3:
{3}  s5 = sadd.s32 s0, 1
  s6 = scmp.lt.s32 s5, 8
  s0 = smov s5
  sbr.rel L3 if s6
L4:
  vst [b2 + 0 + 240] ss:1 sm:0xff, v1
  vst [b2 + 0 + 248] ss:1 sm:0xff, v2
  dma.general b2[0:{1}, 0:128] -> b1[0:{1}, 0:128], [b3 + 0]
L5:
  vwait.ge [b3 + 0], {2}
end
)",
                       chip_.name, kLines, 4 * kWords, body_);
  }

 private:
  int below(size_t limit) { return static_cast<int>(random_() % limit); }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  /// Mostly a recent one.
  std::string anyVreg() {
    const size_t reach = below(16) == 0 ? vregs_.size() : std::min<size_t>(vregs_.size(), 3);
    return vregs_[vregs_.size() - 1 - below(reach)];
  }
  void emit(const std::string& text) { body_ += "  " + text + "\n"; }
  std::string define(const std::string& text, const char* file = "v") {
    std::string name = fmt::format("{}{}", file, next_register_++);
    emit(name + " = " + text);
    return name;
  }
  void addVreg(const std::string& text) { vregs_.push_back(define(text)); }
  std::string anyMask() {
    return define(fmt::format("vcmp.lt.s32 {}, {}", anyVreg(), anyVreg()), "m");
  }
  std::string address(bool stores) {
    const char* buffer = uses_scratch_ && below(4) == 0 ? "b4" : "b2";
    if (chain_ >= 0) {
      const char* base = stores ? "s4" : pick({"0", "s4"});
      return fmt::format("[b2 + {} + {}] ss:1 sm:{:#x}", base, chain_,
                         pick({0xff, 0xff, 0x56, 0x04}));
    }
    const char* base = pick({"0", "s4"});
    if (below(4) > 0) return fmt::format("[{} + {} + {}] ss:1 sm:0xff", buffer, base, 8 * below(8));
    return fmt::format("[{} + {} + {}] ss:{} sm:{:#x}", buffer, base, below(40),
                       pick({1, 3, stores ? 1 : 0}), pick({0xff, 0x0f, 0x56, 0x01, 0x20}));
  }

  void addProduct() {
    const bool is_wide = chip_.mxu.side > isa::TensorCore::kLanes && below(2) == 0;
    const auto operands = [&] { return anyVreg() + ", " + (is_wide ? anyVreg() : "_"); };
    const char* push = pick({"vmatpush", "vmatpush.xpose"});
    for (int i = below(3); i >= 0; --i)
      emit(fmt::format("{}.bf16.mxu0 {}, msr:0", push, operands()));
    emit("vlgmr.mxu0 msr:0");
    const bool accumulates = isa::accumulatorVregs(chip_) > 0 && below(2) == 0;
    for (int i = accumulates ? below(3) : 0; i >= 0; --i) {
      emit(accumulates ? fmt::format("vmatmul.mrb.bf16.mxu0 {}, mrb:0", operands())
                       : "vmatmul.bf16.mxu0 " + operands());
    }
    for (int i = 0; i < isa::productVregs(chip_, isa::Format::kBf16); ++i)
      addVreg(accumulates ? fmt::format("vpop.mrb.mxu0 mrb:{}", i) : "vpop.mrf.mxu0");
  }

  void addInstruction() {
    const std::string a = anyVreg();
    const std::string b = anyVreg();
    switch (below(18)) {
      case 0:
      case 1:
      case 2:
      case 3: return addVreg("vld " + address(false));
      case 4:
      case 5: return emit(fmt::format("vst {}, {}", address(true), a));
      case 6: return emit(fmt::format("vst.msk {}, {}, {}", address(true), a, anyMask()));
      case 7: return addVreg(fmt::format("vsel {}, {}, {}", anyMask(), a, b));
      case 8: return addVreg(fmt::format("vrot.lane.xlu0 {}, s0", a));
      case 9: return addVreg(pick<std::string>({"vstv s0", "vmov " + a, "vtanh.f32 " + a}));
      case 10: return addProduct();
      case 12:
        return addVreg(
            fmt::format("vpack.c.{} {}, {}", pick({"f32.bf16", "s32.s16", "s16.s8"}), a, b));
      case 13: return addVreg(fmt::format("vrot.slane {}, {}", a, 1 + below(7)));
      case 11:
        emit("vxpose.b32.xlu0 " + a);
        emit(fmt::format("vxpose.b32.end.xlu0 {}, results:2", b));
        addVreg("vpop.trf.xlu0");
        return addVreg("vpop.trf.xlu0");
      default:
        return addVreg(
            fmt::format("{} {}, {}", pick({"vadd.f32", "vsub.s32", "vxor", "vmax.f32"}), a, b));
    }
  }

  std::mt19937 random_;
  const isa::Generation& chip_;
  std::string body_;
  std::vector<std::string> vregs_{"v1", "v2"};
  int next_register_ = 10;
  bool uses_scratch_ = false;
  /// In a block of separate chains, the offset of the only vreg that this chain stores to.
  int chain_ = -1;
};

/// The result's words, and the warnings.
using Outcome = std::pair<std::vector<uint32_t>, std::vector<std::string>>;

/// A launch that asks for origins is interpreted throughout.
Outcome launch(const isa::Program& program, const isa::Generation& chip, int threads,
               bool is_interpreted) {
  struct Warnings : Listener {
    std::vector<std::string> messages;
    void warned(const Warning& warning) override { messages.push_back(warning.message); }
  } warnings;
  std::mt19937 random(0);
  std::vector<float> input(kWords);
  for (float& value : input) value = std::normal_distribution<float>()(random);
  std::vector<uint32_t> output(kWords);
  std::vector<uint32_t> origins;
  LaunchArrays arrays{{reinterpret_cast<const std::byte*>(input.data())},
                      {reinterpret_cast<std::byte*>(output.data())}};
  if (is_interpreted) arrays.origins = {&origins};
  const Task task{.work = Launch{&program, {{}}, [&](size_t /*device*/) { return arrays; }},
                  .listener = &warnings};
  run({&task, 1}, chip, {}, {.threads = threads});
  return {output, warnings.messages};
}

TEST(CompiledBlocks, GiveTheInterpretersBitsAndWarnings) {
  int split = 0;
  int warned = 0;
  for (const char* device : {"v5e", "7x"}) {
    const isa::Generation chip = isa::loadGeneration(device);
    const MxuArithmetic mxu(chip, MxuNumerics::kAuto);
    for (unsigned seed = 0; seed < 100; ++seed) {
      const std::string listing = RandomLoop(seed, chip).listing();
      const isa::Program program = compiler::schedule(isa::parseListing(listing, "random"), chip);
      isa::verify(program, chip);
      const auto graph =
          dataflow::graphOf(program.blocks[kLoopBlock], dataflow::Liveness(program, chip), mxu);
      ASSERT_TRUE(graph) << listing;
      split += dataflow::partition(graph.value(), 3).size() > 1 ? 1 : 0;

      const Outcome want = launch(program, chip, 1, /*is_interpreted=*/true);
      warned += want.second.empty() ? 0 : 1;
      for (const int threads : {1, 3})
        ASSERT_TRUE(launch(program, chip, threads, false) == want) << threads << '\n' << listing;
    }
  }
  EXPECT_GT(split, 20);
  EXPECT_GT(warned, 10);
}

/// The cost of each part of a block in which `rows` rows each meet the same weights.
std::vector<int> partCostsOfMatmul(int rows, int threads) {
  std::string text = "tpusim-listing 1\n";
  text += "buffer b0 \"x\" vmem scratch f32[4096,128] tiling:2x8\nL0:\n";
  for (int i = 0; i < 8; ++i) {
    text += fmt::format("v0 = vld [b0 + 0 + {}] ss:1 sm:0xff\n", 8 * i);
    text += "vmatpush.bf16.mxu0 v0, _, msr:0\n";
  }
  text += "vlgmr.mxu0 msr:0\n";
  for (int row = 0; row < rows; row += 8) {
    text += fmt::format(
        "v0 = vld [b0 + 0 + {0}] ss:1 sm:0xff\nvmatmul.f32.mxu0 v0, _\nv0 = vpop.mrf.mxu0\n"
        "vst [b0 + 0 + {0}] ss:1 sm:0xff, v0\n",
        64 + row);
  }
  const isa::Program program = isa::parseListing(text + "end\n", "matmul");
  const isa::Generation chip = isa::loadGeneration("v5e");
  const dataflow::Graph graph =
      dataflow::graphOf(program.blocks[0], dataflow::Liveness(program, chip),
                        MxuArithmetic(chip, MxuNumerics::kAuto))
          .value();
  std::vector<int> costs;
  for (const std::vector<uint32_t>& part : dataflow::partition(graph, threads)) {
    int& cost = costs.emplace_back();
    for (const uint32_t node : part) cost += graph.nodes[node].cost;
  }
  return costs;
}

TEST(CompiledBlocks, ShareRowsEvenlyAndKeepASmallBlockWhole) {
  const int whole = partCostsOfMatmul(2048, 1).front();
  const std::vector<int> costs = partCostsOfMatmul(2048, 4);
  ASSERT_EQ(costs.size(), 4);
  EXPECT_LT(std::ranges::max(costs), 0.27 * whole);
  EXPECT_EQ(partCostsOfMatmul(16, 4).size(), 1);
}

}  // namespace
}  // namespace tpusim::sim
