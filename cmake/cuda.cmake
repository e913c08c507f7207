# Finds nvcc, and sets `with_cuda`. nvcc is called directly, not through CMake's CUDA language,
# so that the one from NVIDIA's wheels serves as well as a whole toolkit.
set(with_cuda 0)
if(SPEEDTRAP_CUDA)
  find_program(SPEEDTRAP_NVCC nvcc
    HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(SPEEDTRAP_NVCC)
    set(with_cuda 1)
  elseif(NOT SPEEDTRAP_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "SPEEDTRAP_CUDA is on, but there is no nvcc: set CUDA_HOME or SPEEDTRAP_NVCC")
  endif()
endif()

# Adds files to the library that ask `kWithCuda`. Only these are built again when that changes.
function(speedtrap_api_sources)
  target_sources(speedtrap PRIVATE ${ARGN})
  set_property(SOURCE ${ARGN} PROPERTY COMPILE_DEFINITIONS SPEEDTRAP_WITH_CUDA=${with_cuda})
endfunction()

# Adds host code that includes CUDA's headers.
function(speedtrap_cuda_sources)
  speedtrap_api_sources(${ARGN})
  set_property(SOURCE ${ARGN} PROPERTY COMPILE_OPTIONS -isystem${SPEEDTRAP_CUDA_HEADERS})
endfunction()

speedtrap_api_sources(${api_sources})
if(with_cuda)
  message(STATUS "speedtrap: CPU and Hopper kernels, with ${SPEEDTRAP_NVCC}")
  # nvcc may be a link or a wrapper, so it is asked where its toolkit lies.
  execute_process(COMMAND ${SPEEDTRAP_NVCC} --dryrun -c any.cu ERROR_VARIABLE steps OUTPUT_QUIET)
  string(REGEX MATCH "#\\$ TOP=([^\n]*)" top "${steps}")
  file(REAL_PATH "${CMAKE_MATCH_1}" toolkit)
  find_library(SPEEDTRAP_CUDART cudart_static HINTS ${toolkit} PATH_SUFFIXES lib64 lib REQUIRED)
  find_path(SPEEDTRAP_CUDA_HEADERS cuda.h HINTS ${toolkit} PATH_SUFFIXES include REQUIRED)
  find_package(Threads REQUIRED)
  target_link_libraries(speedtrap PRIVATE ${SPEEDTRAP_CUDART} Threads::Threads ${CMAKE_DL_LIBS} rt)
  file(GLOB cuda_sources CONFIGURE_DEPENDS cpp/cuda/*.cpp)
  speedtrap_cuda_sources(${cuda_sources})
  # The planner must round its estimates as it does in Python.
  set_property(SOURCE cpp/cuda/choice.cpp APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=off -O1)
  include(cmake/jit.cmake)
else()
  message(STATUS "speedtrap: CPU kernels only")
endif()
