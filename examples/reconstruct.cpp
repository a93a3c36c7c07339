#include <iostream>
#include <recfourier/plugin/reconstruct.hpp>

int main(int argc, char** argv) try {
  if (argc != 3) throw recfourier::UsageError("usage: reconstruct_example TABLE MAP");
  recfourier::Options options;
  options.input = argv[1];
  options.ctf = recfourier::CtfMode::weighted;
  recfourier::save(recfourier::reconstruct(options), argv[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
