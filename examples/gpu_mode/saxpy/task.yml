description: alpha * x + y. The last input is a buffer that a solution may write its result to.
tests:
  - {size: 127, seed: 1}
  - {size: 4096, seed: 2}
benchmarks:
  - {size: 1048576, seed: 3}
