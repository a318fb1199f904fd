// Runs a saved module on inputs of ones, and prints its cycles and the first of its results.
//
//     example kernel.mlir v6e
#include <tpusim.h>

#include <cstring>
#include <fstream>
#include <iostream>
#include <sstream>

namespace api = tpusim::api;

namespace {

void fillWithOnes(api::Array& array) {
  if (array.dtype != "float32") throw std::runtime_error("this example takes only float32");
  int64_t elements = 1;
  for (const int64_t size : array.shape) elements *= size;
  const std::vector<float> ones(elements, 1);
  array.bytes.resize(elements * sizeof(float));
  std::memcpy(array.bytes.data(), ones.data(), array.bytes.size());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "Usage: example FILE DEVICE\n";
    return 2;
  }
  try {
    std::ostringstream text;
    text << std::ifstream(argv[1], std::ios::binary).rdbuf();
    api::Options options;
    options.device = argv[2];
    const api::Module module(text.str(), options);

    std::vector<api::Array> inputs = module.inputs();
    for (api::Array& input : inputs) fillWithOnes(input);
    const api::Result result = module.run(inputs);
    float first = 0;
    std::memcpy(&first, result.outputs.at(0).bytes.data(), sizeof first);
    std::cout << "first result " << first << ", " << result.cycles << " cycles, estimated "
              << module.estimate().cycles << "\n";
    return 0;
  } catch (const api::Error& error) {
    const bool is_refusal = error.kind() == api::Error::Kind::kRefusal;
    std::cerr << (is_refusal ? "refused: " : "failed: ") << error.what() << "\n";
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
  }
  return 1;
}
