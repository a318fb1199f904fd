#include "compiler/schedule/jobs.h"

#include <algorithm>
#include <span>

#include "compiler/schedule/data_flow.h"
#include "isa/error.h"
#include "isa/timing.h"

namespace tpusim::compiler {
namespace {

using isa::Instruction;
using isa::Opcode;
using isa::TimingClass;
using Instructions = std::span<const Instruction>;

/// One tile of weights.
struct Tile {
  Instructions loading;  ///< Its pushes and its latch.
  /// A multiply for each step. In the last tile of a job, each is followed by its pops.
  Instructions streaming;
  int64_t push_cycles = 0;
};

struct Job {
  size_t begin = 0;  ///< Positions in the block, with the marker.
  size_t end = 0;
  std::vector<Tile> tiles;
  int64_t steps = 0;  ///< How many vregs of rows it streams.
  int results_per_step = 0;
  int cycles_per_step = 0;
  bool accumulates = false;

  /// The cycles that some steps of the job take. The next weights are pushed while rows stream
  /// through the current ones.
  int64_t cyclesFor(int64_t some_steps) const {
    int64_t cycles = 0;
    for (const Tile& tile : tiles)
      cycles += std::max(tile.push_cycles, some_steps * cycles_per_step);
    return cycles;
  }
};

/// Some of the rows of a job.
struct Piece {
  const Job* job;
  int64_t first_step;
  int64_t end_step;
  int unit = 0;
};

class JobReader {
 public:
  JobReader(Instructions block, const isa::Generation& chip) : block_(block), chip_(chip) {}

  Job read(size_t marker) {
    Job job{.begin = marker};
    next_ = marker + 1;
    const int tiles = block_[marker].operands[0].asSigned();
    job.steps = block_[marker].operands[1].asSigned();
    require(tiles > 0 && job.steps > 0);
    for (int tile = 1; tile <= tiles; ++tile) {
      job.tiles.push_back(readLoading());
      const size_t first = next_;
      for (int64_t step = 0; step < job.steps; ++step) readStep(job, tile == tiles);
      job.tiles.back().streaming = block_.subspan(first, next_ - first);
    }
    require(tiles == 1 || job.accumulates);
    job.end = next_;
    return job;
  }

 private:
  static void require(bool condition) {
    if (!condition) badInput("the instructions after an mxu.job are not the job that it describes");
  }

  bool nextIs(TimingClass timing) const {
    return next_ < block_.size() && block_[next_].info().timing == timing;
  }

  const Instruction& take(TimingClass timing) {
    require(nextIs(timing));
    return block_[next_++];
  }

  Tile readLoading() {
    const size_t first = next_;
    int64_t cycles = 0;
    do {
      cycles += isa::timingOf(chip_, take(TimingClass::kMatPush), std::nullopt).interval;
    } while (nextIs(TimingClass::kMatPush));
    take(TimingClass::kMatLatch);
    return {.loading = block_.subspan(first, next_ - first), .push_cycles = cycles};
  }

  void readStep(Job& job, bool has_pops) {
    const Instruction& multiply = take(TimingClass::kMatMul);
    const int results = isa::productVregs(chip_, multiply.format);
    const bool accumulates = multiply.opcode == Opcode::kMatMulAcc;
    require(job.results_per_step == 0 ||
            (results == job.results_per_step && accumulates == job.accumulates));
    job.results_per_step = results;
    job.accumulates = accumulates;
    job.cycles_per_step = chip_.mxu.multiply[multiply.format];
    for (int i = 0; has_pops && i < results; ++i)
      require((take(TimingClass::kMatPop).opcode == Opcode::kPopAcc) == accumulates);
  }

  Instructions block_;
  const isa::Generation& chip_;
  size_t next_ = 0;
};

/// The cycles of work that each MXU has been given.
class Loads {
 public:
  explicit Loads(int units) : units_(units) {}

  /// Gives the piece to the MXU that is free first.
  void place(Piece& piece) {
    const auto least = std::min_element(cycles_.begin(), cycles_.begin() + units_);
    piece.unit = static_cast<int>(least - cycles_.begin());
    *least += piece.job->cyclesFor(piece.end_step - piece.first_step);
  }

  int64_t most() const { return std::ranges::max(cycles_); }

 private:
  int units_;
  std::array<int64_t, isa::kMaxUnits> cycles_{};
};

/// Splits `whole` into `shares` equal pieces, or into single steps if it has fewer, and appends
/// them.
void split(Piece whole, int64_t shares, std::vector<Piece>& pieces) {
  const int64_t steps = ceilDiv(whole.end_step - whole.first_step, shares);
  for (int64_t first = whole.first_step; first < whole.end_step; first += steps)
    pieces.push_back({whole.job, first, std::min(first + steps, whole.end_step)});
}

class Placer {
 public:
  Placer(const isa::Program& program, const isa::Generation& chip)
      : chip_(chip),
        register_follows_(registerCount(program)),
        buffer_follows_(program.buffers.size()) {}

  void place(isa::Block& block) {
    std::vector<size_t> stage_starts;
    const std::vector<Job> jobs = readJobs(block.instructions, stage_starts);
    if (jobs.empty()) return;
    stage_starts.push_back(jobs.size());
    Loads loads(chip_.mxu.count);
    std::vector<Piece> pieces;
    for (size_t stage = 0; stage + 1 < stage_starts.size(); ++stage) {
      const size_t first = stage_starts[stage];
      placeStage(std::span(jobs).subspan(first, stage_starts[stage + 1] - first), loads, pieces);
    }
    block.instructions = rewritten(block.instructions, pieces);
  }

 private:
  /// A *stage* is a run of jobs of which none needs the results of another.
  std::vector<Job> readJobs(Instructions block, std::vector<size_t>& stage_starts) {
    std::vector<Job> jobs;
    for (size_t position = 0; position < block.size();) {
      if (block[position].opcode != Opcode::kMatJob) {
        noteWrites(block[position], latestStageBefore(block[position]));
        ++position;
        continue;
      }
      const Job& job = jobs.emplace_back(JobReader(block, chip_).read(position));
      const Instructions own = block.subspan(job.begin, job.end - job.begin);
      const auto waits = [&](const Instruction& it) { return latestStageBefore(it) == stage_; };
      if (stage_starts.empty() || std::ranges::any_of(own, waits)) {
        stage_starts.push_back(jobs.size() - 1);
        ++stage_;
      }
      for (const Instruction& instruction : own) noteWrites(instruction, stage_);
      position = job.end;
    }
    return jobs;
  }

  /// The latest stage whose results the instruction depends on. A buffer counts as one value.
  uint32_t latestStageBefore(const Instruction& instruction) const {
    uint32_t stage = 0;
    for (const isa::Operand operand : instruction.operands) {
      if (operand.isRegister()) stage = std::max(stage, register_follows_[operand.value]);
      if (operand.kind == isa::Kind::kBuffer)
        stage = std::max(stage, buffer_follows_[operand.value]);
    }
    return stage;
  }

  void noteWrites(const Instruction& instruction, uint32_t stage) {
    if (instruction.result) register_follows_[instruction.result.value] = stage;
    if (isa::isStore(instruction.opcode))
      buffer_follows_[instruction.operands[isa::kBuffer].value] = stage;
  }

  /// How many pieces a job needs for its sums to fit. Sums over several tiles may take only half of
  /// the accumulators, so that the next piece can start while the previous one waits for its pops.
  int64_t sharesThatFit(const Job& job) const {
    if (job.tiles.size() == 1) return 1;
    return ceilDiv(job.steps, std::max(1, isa::accumulatorVregs(chip_) / 2 / job.results_per_step));
  }

  void placeStage(std::span<const Job> jobs, Loads& loads, std::vector<Piece>& placed) const {
    std::vector<Piece> pieces;
    for (const Job& job : jobs) split({&job, 0, job.steps}, sharesThatFit(job), pieces);
    const size_t tail = std::min<size_t>(pieces.size(), chip_.mxu.count - 1);
    const std::vector<Piece> last(pieces.end() - static_cast<ptrdiff_t>(tail), pieces.end());
    pieces.resize(pieces.size() - tail);
    for (Piece& piece : pieces) loads.place(piece);
    placed.insert(placed.end(), pieces.begin(), pieces.end());
    for (Piece piece : bestSplit(last, loads)) {
      loads.place(piece);
      placed.push_back(piece);
    }
  }

  /// Splits the last few jobs of `tail` so that the last MXU finishes soonest. Each extra piece
  /// pushes the weights again, so a tie goes to the fewest pieces.
  std::vector<Piece> bestSplit(const std::vector<Piece>& tail, const Loads& before) const {
    const auto costOf = [&](std::vector<Piece> pieces) {
      Loads loads = before;
      for (Piece& piece : pieces) loads.place(piece);
      return std::pair(loads.most(), pieces.size());
    };
    std::vector<Piece> best = tail;
    for (size_t whole = 0; whole < tail.size(); ++whole) {
      for (int shares = 2; shares <= chip_.mxu.count; ++shares) {
        std::vector<Piece> pieces;
        for (size_t i = 0; i < tail.size(); ++i) split(tail[i], i < whole ? 1 : shares, pieces);
        if (costOf(pieces) < costOf(best)) best = std::move(pieces);
      }
    }
    return best;
  }

  std::vector<Instruction> rewritten(Instructions block, const std::vector<Piece>& pieces) {
    std::vector<Instruction> out;
    out.reserve(block.size() + block.size() / 8);
    next_accumulator_.fill(0);
    size_t copied = 0;
    const auto copyUpTo = [&](size_t end) {
      if (end > copied) out.insert(out.end(), block.data() + copied, block.data() + end);
    };
    for (const Piece& piece : pieces) {
      copyUpTo(piece.job->begin);
      copied = piece.job->end;
      write(piece, out);
    }
    copyUpTo(block.size());
    return out;
  }

  /// Accumulators are allocated round-robin, so that each is reused as late as possible after its
  /// pop.
  int takeAccumulators(int unit, int count) {
    int& next = next_accumulator_[unit];
    if (next + count > isa::accumulatorVregs(chip_)) next = 0;
    return std::exchange(next, next + count);
  }

  void write(const Piece& piece, std::vector<Instruction>& out) {
    const Job& job = *piece.job;
    const size_t start = out.size();
    std::vector<int> accumulators;
    for (int64_t step = piece.first_step; job.accumulates && step < piece.end_step; ++step)
      accumulators.push_back(takeAccumulators(piece.unit, job.results_per_step));
    for (const Tile& tile : job.tiles) {
      out.insert(out.end(), tile.loading.begin(), tile.loading.end());
      const int64_t per_step = std::ssize(tile.streaming) / job.steps;
      for (int64_t step = piece.first_step; step < piece.end_step; ++step) {
        for (int64_t i = 0; i < per_step; ++i) {
          Instruction& instruction = out.emplace_back(tile.streaming[step * per_step + i]);
          if (!job.accumulates) continue;
          // The multiply names the step's first accumulator, and so does its first pop.
          instruction.operands.back() =
              isa::imm(accumulators[step - piece.first_step] + std::max<int64_t>(i - 1, 0));
        }
      }
    }
    for (Instruction& instruction : std::span(out).subspan(start)) instruction.unit = piece.unit;
  }

  const isa::Generation& chip_;
  /// Stages are numbered from 1, through all blocks.
  uint32_t stage_ = 0;
  std::vector<uint32_t> register_follows_;
  std::vector<uint32_t> buffer_follows_;
  std::array<int, isa::kMaxUnits> next_accumulator_{};
};

}  // namespace

void placeJobs(isa::Program& program, const isa::Generation& chip) {
  if (!program.contains(Opcode::kMatJob)) return;
  Placer placer(program, chip);
  for (isa::Block& block : program.blocks) placer.place(block);
}

}  // namespace tpusim::compiler
