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
set_source_files_properties(${api_sources} PROPERTIES COMPILE_DEFINITIONS SPEEDTRAP_WITH_CUDA=${with_cuda})

if(with_cuda)
  message(STATUS "speedtrap: CPU and Hopper kernels, with ${SPEEDTRAP_NVCC}")
  # nvcc may be a link or a wrapper, so it is asked where its toolkit lies.
  execute_process(COMMAND ${SPEEDTRAP_NVCC} --dryrun -c any.cu ERROR_VARIABLE steps OUTPUT_QUIET)
  string(REGEX MATCH "#\\$ TOP=([^\n]*)" top "${steps}")
  find_library(SPEEDTRAP_CUDART cudart_static HINTS ${CMAKE_MATCH_1} PATH_SUFFIXES lib64 lib REQUIRED)
  find_package(Threads REQUIRED)
  target_link_libraries(speedtrap PRIVATE ${SPEEDTRAP_CUDART} Threads::Threads ${CMAKE_DL_LIBS} rt)
else()
  message(STATUS "speedtrap: CPU kernels only")
endif()

# Adds a .cu file to the library, if it is built with CUDA.
function(speedtrap_cuda_source source)
  if(NOT with_cuda)
    return()
  endif()
  cmake_path(GET source STEM name)
  set(object ${PROJECT_BINARY_DIR}/kernels/${name}.o)
  add_custom_command(OUTPUT ${object}
    COMMAND ${SPEEDTRAP_NVCC} -std=c++17 -O3 --expt-relaxed-constexpr -DSPEEDTRAP_WITH_CUDA=1
      -Xcompiler=-fPIC,-fvisibility=hidden -gencode=arch=compute_90a,code=sm_90a
      -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include -I${kernel_root}
      -MD -MF ${object}.d -c ${source} -o ${object}
    DEPENDS ${source} DEPFILE ${object}.d COMMENT "Building CUDA object ${name}.o" VERBATIM)
  target_sources(speedtrap PRIVATE ${object})
endfunction()
