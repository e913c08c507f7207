# How cmake/kernels.cmake puts a kernel into the library. Sources are named from ops/ on.
set(generated ${PROJECT_BINARY_DIR}/kernels)

# Writes a file, named in `unit`, that builds `source` with its entry called speedtrap_<name>.
function(speedtrap_renamed name source)
  set(unit ${generated}/${name}.cpp)
  file(CONFIGURE OUTPUT ${unit}
    CONTENT "#define SPEEDTRAP_ENTRY speedtrap_${name}\n#include \"ops/${source}\"\n")
  set(unit ${unit} PARENT_SCOPE)
endfunction()

# Makes the C function speedtrap_<op>_cpu.
function(speedtrap_cpu_kernel op source)
  speedtrap_renamed(${op}_cpu ${source})
  target_sources(speedtrap PRIVATE ${unit})
endfunction()

# speedtrap_gpu_kernel(name source [LAUNCHER file] [DTYPES dtype...] [DEFINES MACRO=value...])
# makes speedtrap_<name>, a GpuKernel of cpp/runtime.h. It has a cubin for each of DTYPES, built
# with that as DTYPE, or else one for all. The launcher defaults to the .cpp file beside `source`.
function(speedtrap_gpu_kernel name source)
  if(NOT with_cuda)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 2 arg "" LAUNCHER "DTYPES;DEFINES")
  if(NOT arg_LAUNCHER)
    cmake_path(REPLACE_EXTENSION source cpp OUTPUT_VARIABLE arg_LAUNCHER)
  endif()
  string(MAKE_C_IDENTIFIER ${arg_LAUNCHER} launcher)
  speedtrap_renamed(${launcher} ${arg_LAUNCHER})
  speedtrap_cuda_sources(${unit})

  if(NOT arg_DTYPES)
    set(arg_DTYPES any)
  endif()
  list(TRANSFORM arg_DEFINES PREPEND -D)
  set(fp32 speedtrap::kFp32)
  set(fp16 speedtrap::kFp16)
  set(bf16 speedtrap::kBf16)
  set(any dtype)
  set(images "")
  set(body "")
  foreach(dtype ${arg_DTYPES})
    set(image ${name}_${dtype})
    set(cubin ${generated}/${image}.cubin)
    add_custom_command(OUTPUT ${cubin}
      COMMAND ${SPEEDTRAP_NVCC} -x cu -std=c++17 --expt-relaxed-constexpr -cubin -arch=sm_90a
        -I${kernel_root} $<$<NOT:$<STREQUAL:${dtype},any>>:-DDTYPE=${dtype}> ${arg_DEFINES}
        -MD -MF ${cubin}.d ${kernel_root}/ops/${source} -o ${cubin}
      DEPFILE ${cubin}.d COMMENT "Building ${image}.cubin" COMMAND_EXPAND_LISTS VERBATIM)
    set_property(SOURCE ${generated}/cubins.cpp APPEND PROPERTY OBJECT_DEPENDS ${cubin})
    string(APPEND images "SPEEDTRAP_EMBED(${image}, \"${cubin}\")\n")
    string(APPEND body "  if (dtype == ${${dtype}}) return launch<${image}>(speedtrap_${launcher}, args);\n")
  endforeach()
  set(gpu_kernels "${gpu_kernels}${images}extern \"C\" Launcher speedtrap_${launcher};
extern \"C\" int speedtrap_${name}(const void* args, int32_t dtype) {
${body}  return speedtrap::kUnsupported;\n}\n\n" PARENT_SCOPE)
endfunction()

# Call it once, after the last speedtrap_gpu_kernel.
function(speedtrap_embed_cubins)
  if(with_cuda)
    configure_file(cpp/cuda/cubins.cpp.in ${generated}/cubins.cpp @ONLY)
    speedtrap_cuda_sources(${generated}/cubins.cpp)
  endif()
endfunction()
