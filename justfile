# `just --list` shows these. Extra arguments of build and build-cpp go to CMake.
build_dir := env("SPEEDTRAP_BUILD_DIR", "build/cmake")
ctest := "ctest --output-on-failure --no-tests=error --test-dir " + quote(build_dir)
export PATH := justfile_directory() / ".venv/bin" + ":" + env("PATH")

# Set up Python, and build the C++ library, its tests and its benchmarks
build *options: && (build-cpp options)
    "${PYTHON:-python3}" scripts/prepare.py test

# Build only the C++ side; it needs no Python. Try -DSPEEDTRAP_CUDA=OFF
build-cpp *options:
    cmake -S . -B {{ quote(build_dir) }} {{ options }}
    cmake --build {{ quote(build_dir) }} --parallel {{ num_cpus() }}

# Run all that CTest has: C++, Python on the staged package, and the benchmarks
test: (build python)
    {{ ctest }}

# The same without the benchmarks
test-fast: (build python)
    {{ ctest }} --label-exclude perf

# Run the Python suites on the staged, prebuilt package, with JIT forbidden
test-python:
    "${PYTHON:-python3}" scripts/prepare.py test
    cmake -S . -B {{ quote(build_dir) }} {{ python }}
    {{ ctest }} --label-regex python

# Run the GoogleTest suites
test-cpp: build-cpp
    {{ ctest }} --label-regex cpp

python := quote("-DSPEEDTRAP_PYTHON=" + justfile_directory() / ".venv/bin/python")
