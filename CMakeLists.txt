# The C++ library, its tests and its benchmarks. See docs/cpp.md. The Python package needs none of it.
cmake_minimum_required(VERSION 3.25)

file(STRINGS src/speedtrap/core/__init__.py version_line REGEX "^VERSION")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(speedtrap VERSION ${version} LANGUAGES CXX)

set(SPEEDTRAP_CUDA AUTO CACHE STRING "Build the Hopper kernels: ON, OFF, or AUTO for if nvcc is found")
option(SPEEDTRAP_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

include(GNUInstallDirs)
set(kernel_root ${PROJECT_SOURCE_DIR}/src/speedtrap)
file(GLOB api_sources CONFIGURE_DEPENDS cpp/*.cpp cpp/ops/*.cpp)

# Shared, and with the CUDA runtime inside it, so that its users need neither CUDA nor OpenMP.
add_library(speedtrap SHARED)
add_library(speedtrap::speedtrap ALIAS speedtrap)
set_target_properties(speedtrap PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 1 CXX_VISIBILITY_PRESET hidden)
target_compile_features(speedtrap PUBLIC cxx_std_17)
target_compile_options(speedtrap PRIVATE -ffp-contract=fast -Wno-psabi)
target_include_directories(speedtrap
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${PROJECT_SOURCE_DIR} ${kernel_root})
if(LINUX)
  target_link_options(speedtrap PRIVATE
    LINKER:--no-undefined LINKER:--version-script=${PROJECT_SOURCE_DIR}/cpp/exports.map)
endif()
find_package(OpenMP COMPONENTS CXX)
if(OpenMP_CXX_FOUND)
  target_link_libraries(speedtrap PRIVATE OpenMP::OpenMP_CXX)
endif()

include(cmake/cuda.cmake)
include(cmake/kernels.cmake)
include(cmake/install.cmake)

if(SPEEDTRAP_TESTS)
  enable_testing()
  # What tests and benchmarks share: cpp/support/array.h.
  add_library(speedtrap_support INTERFACE)
  target_include_directories(speedtrap_support INTERFACE ${PROJECT_SOURCE_DIR} ${kernel_root})
  target_link_libraries(speedtrap_support INTERFACE speedtrap)
  add_subdirectory(benchmarks/cpp)
  add_subdirectory(tests/cpp)
  include(cmake/python.cmake)
endif()
