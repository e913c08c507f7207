#include <speedtrap/speedtrap.h>

#include <cstdio>

int main() {
  const float a[] = {1, 2, 3, 4, 5, 6}, b[] = {1, 0, 0, 1, 1, 1};
  float c[4];
  speedtrap::matmul({a, {2, 3}}, {b, {3, 2}}, {c, {2, 2}});
  std::printf("%g %g %g %g\n", c[0], c[1], c[2], c[3]);
  try {
    speedtrap::add({a, {2, 3}}, {b, {3, 2}}, {c, {2, 2}});
  } catch (const speedtrap::Error& error) {
    std::puts(error.what());
  }
}
