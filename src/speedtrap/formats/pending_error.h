// Included before a user's .cu file, so that a launch which failed unnoticed is still reported.
#include <cuda_runtime.h>

extern "C" __attribute__((visibility("default"))) const char* speedtrap_pending_error() {
  const cudaError_t status = cudaGetLastError();
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}
