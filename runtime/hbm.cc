#include "runtime/hbm.h"

#include <algorithm>
#include <cstring>
#include <set>

namespace tpusim::runtime {
namespace {

std::byte* allocateShard(Hbm::Shard& shard, const isa::ArrayType& type) {
  shard.own.resize(hostBytesOf(type));
  shard.data = shard.own.data();
  return shard.own.data();
}

}  // namespace

Hbm::Hbm(const plan::Plan& plan, const Demand& demand, bool tracks_origins)
    : plan_(plan),
      demand_(demand),
      tracks_origins_(tracks_origins),
      values_(plan.arrays.size()),
      readers_(plan.arrays.size()) {
  for (plan::ArrayId id = 0; id < plan.arrays.size(); ++id) {
    const std::optional<std::string>& literal = plan.arrays[id].literal;
    if (!literal || !demand.needs(id)) continue;
    values_[id] = std::make_shared<Contents>();
    const size_t step = plan.arrays[id].is_per_device ? hostBytesOf(plan.arrays[id].type) : 0;
    for (int device = 0; device < plan.meshOf(id).devices(); ++device)
      values_[id]->shards.push_back(
          {reinterpret_cast<const std::byte*>(literal->data()) + device * step});
  }
}

Hbm::Values Hbm::scatter(const std::vector<Array>& inputs) const {
  Values values(plan_.inputs.size());
  for (size_t number = 0; number < values.size(); ++number) {
    const plan::ArrayId id = plan_.main.parameters[number];
    if (!demand_.needs(id)) continue;
    const plan::Port& port = plan_.inputs[number];
    const isa::ArrayType whole{plan_.arrays[id].type.format, port.shape};
    if (number >= inputs.size() || inputs[number].bytes.size() != hostBytesOf(whole))
      badInput("the run needs the values of input {}, a {}", number, whole.str());
    const plan::ShardedArray spread{plan_.meshOf(id), port.sharding, port.shape};
    const Shape local = spread.localShape();
    const std::byte* bytes = inputs[number].bytes.data();
    values[number] =
        std::make_shared<Contents>(Contents{std::vector(spread.mesh.devices(), Shard{bytes})});
    if (local == port.shape) continue;
    for (int device = 0; Shard& shard : values[number]->shards) {
      copyBox(bytes, {port.shape, spread.originAt(device++)},
              allocateShard(shard, plan_.arrays[id].type), {local, Index(local.size(), 0)}, local,
              isa::hostBytesOf(whole.format));
    }
  }
  return values;
}

std::vector<Output> Hbm::gather(Values results) const {
  std::vector<Output> outputs;
  for (size_t number = 0; number < results.size(); ++number) {
    Array& array = outputs.emplace_back(gather(number, std::move(results[number]))).array;
    if (!plan_.outputs[number].is_mask) continue;
    for (int64_t position = 0, count = product(array.type.shape); position < count; ++position)
      array.setCode(position, array.codeAt(position) != 0 ? 1 : 0);
  }
  return outputs;
}

Output Hbm::gather(size_t output, std::shared_ptr<Contents> contents) const {
  const plan::ArrayId id = plan_.main.results[output];
  const plan::Port& port = plan_.outputs[output];
  const plan::ShardedArray spread{plan_.meshOf(id), port.sharding, port.shape};
  const Shape local = spread.localShape();
  Output whole{{{plan_.arrays[id].type.format, port.shape}}};
  if (contents->sites) whole.sites = *contents->sites;

  Shard& first = contents->shards.front();
  if (local == port.shape && contents.use_count() == 1 && !first.own.empty()) {
    whole.array.bytes = std::move(first.own);
    whole.origins = std::move(first.origins);
    return whole;
  }
  whole.array.bytes.resize(hostBytesOf(whole.array.type));
  if (!first.origins.empty()) whole.origins.resize(product(port.shape));
  // When several devices hold the same part, it is taken from the first.
  std::set<Index> gathered;
  const Index zeros(local.size(), 0);
  for (int device = 0; const Shard& shard : contents->shards) {
    const Index origin = spread.originAt(device++);
    if (!gathered.insert(origin).second) continue;
    copyBox(shard.data, {local, zeros}, whole.array.bytes.data(), {port.shape, origin}, local,
            isa::hostBytesOf(whole.array.type.format));
    if (whole.origins.empty()) continue;
    copyBox(shard.origins.data(), {local, zeros}, whole.origins.data(), {port.shape, origin}, local,
            sizeof(uint32_t));
  }
  return whole;
}

void Hbm::enter(const plan::Block& block, Values arguments) {
  for (const plan::Step& step : block.steps) {
    for (const plan::ArrayId id : step.operands) ++readers_[id];
  }
  for (const plan::ArrayId id : block.results) ++readers_[id];
  put(block.parameters, std::move(arguments));
}

Hbm::Values Hbm::take(std::span<const plan::ArrayId> arrays) {
  Values values;
  values.reserve(arrays.size());
  for (const plan::ArrayId id : arrays) {
    values.push_back(values_[id]);
    if (--readers_[id] == 0 && !plan_.arrays[id].literal) values_[id].reset();
  }
  return values;
}

void Hbm::put(std::span<const plan::ArrayId> arrays, Values values) {
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (readers_[arrays[i]] > 0) values_[arrays[i]] = std::move(values[i]);
  }
}

Hbm::Contents& Hbm::allocate(plan::ArrayId array) {
  if (values_[array]) return *values_[array];
  const isa::ArrayType& type = plan_.arrays[array].type;
  const int devices = plan_.meshOf(array).devices();
  requireRoomFor({&type, 1}, devices);
  values_[array] = std::make_shared<Contents>(Contents{std::vector<Shard>(devices)});
  for (Shard& shard : values_[array]->shards) allocateShard(shard, type);
  return *values_[array];
}

/// Lets a result reuse the host memory of the operand that it updates in place, if nothing else
/// holds that operand. This saves the host a copy.
void Hbm::shareOverwritten(const plan::Step& launch) {
  const std::vector<int>& overwrites = std::get<plan::Launch>(launch.work).overwrites;
  for (size_t result = 0; result < std::min(overwrites.size(), launch.results.size()); ++result) {
    if (static_cast<size_t>(overwrites[result]) >= launch.operands.size() || tracks_origins_)
      continue;
    const plan::ArrayId id = launch.operands[overwrites[result]];
    if (readers_[id] == 1 && values_[id].use_count() == 1 &&
        !values_[id]->shards.front().own.empty() &&
        hostBytesOf(plan_.arrays[id].type) ==
            hostBytesOf(plan_.arrays[launch.results[result]].type))
      values_[launch.results[result]] = values_[id];
  }
}

sim::LaunchArrays Hbm::arraysOf(const plan::Step& launch, int device) {
  sim::LaunchArrays arrays;
  for (const plan::ArrayId id : launch.operands)
    arrays.inputs.push_back(values_[id] ? values_[id]->shards[device].data : nullptr);
  if (!demand_.computes(launch)) return arrays;
  if (device == 0) shareOverwritten(launch);
  for (const plan::ArrayId id : launch.results) {
    Shard& shard = allocate(id).shards[device];
    arrays.outputs.push_back(shard.own.data());
    if (tracks_origins_) arrays.origins.push_back(&shard.origins);
  }
  return arrays;
}

void Hbm::finishLaunch(const plan::Step& launch, const isa::Program& program,
                       const sim::Handles& handles) {
  for (const auto& [result, words] : handles) {
    for (Shard& shard : allocate(launch.results[result]).shards)
      std::memcpy(shard.own.data(), words.data(), std::span(words).size_bytes());
  }
  for (const plan::ArrayId id : launch.results) {
    if (tracks_origins_) values_[id]->sites = &program.sites;
  }
  finish(launch);
}

void Hbm::exchange(const plan::Step& step) {
  const auto& exchange = std::get<plan::Exchange>(step.work);
  const plan::ArrayId target = step.results.front();
  const isa::ArrayType& type = plan_.arrays[target].type;
  for (const plan::Move& move :
       std::span(exchange.moves).first(demand_.computes(step) ? exchange.moves.size() : 0)) {
    copyBox(values_[step.operands.front()]->shards[move.source].data,
            {exchange.source_shape, move.from}, allocate(target).shards[move.target].own.data(),
            {type.shape, move.to}, move.size, isa::hostBytesOf(type.format));
  }
  finish(step);
}

void Hbm::finish(const plan::Step& step) {
  take(step.operands);
  for (const plan::ArrayId id : step.results) {
    if (readers_[id] == 0) {
      values_[id].reset();
    } else if (demand_.computes(step)) {
      allocate(id);  // An exchange of an empty array has made no move.
    }
  }
}

}  // namespace tpusim::runtime
