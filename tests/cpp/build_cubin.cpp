// Prints the cubin of a Build as the library gets it, which needs no GPU. See parity.py.
#include <iostream>

#include "cpp/jit/jit.h"

int main(int count, char** arguments) try {
  if (count != 2) throw std::invalid_argument("usage: build_cubin 'skinny DTYPE=bf16 ...'");
  std::cout << speedtrap::api::jit::cubin(arguments[1]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
