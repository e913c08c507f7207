// The C++ API's products as one C function, which from_python.py calls through ctypes.
#include <speedtrap/speedtrap.h>

namespace {

struct View {
  void* data;
  int64_t dtype, dims, shape[3], strides[3];
};

}  // namespace

// `views` are the op's tensors on the GPU, the result last. Returns null, or an error's text.
extern "C" const char* call_op(const char* name, const View* views, int count, int activation,
                               void* stream) try {
  using namespace speedtrap;
  std::vector<Tensor> x;
  for (const View* it = views; it < views + count; ++it)
    x.emplace_back(it->data, Dtype(it->dtype), Shape(it->shape, it->shape + it->dims), Device::cuda,
                   Shape(it->strides, it->strides + it->dims));
  const std::string op = name;
  if (op == "matmul")
    matmul(x[0], x[1], x[2], {stream});
  else if (op == "swiglu")
    swiglu(x[0], x[1], x[2], {stream});
  else if (op == "embed_matmul")
    embed_matmul(x[0], x[1], x[2], x[3], {stream});
  else if (op == "grouped_matmul")
    grouped_matmul(x[0], x[1], x[2], x[3], {stream});
  else if (op == "linear")
    linear(x[0], x[1], count == 4 ? std::optional(x[2]) : std::nullopt, x.back(),
           Activate(activation), {stream});
  else
    return "no such op";
  return nullptr;
} catch (const std::exception& error) {
  thread_local std::string text;
  return (text = error.what()).c_str();
}
