// One CUDA device whose memory is the host's and whose kernels are the CPU's.

#include <ATen/EmptyTensor.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/core/impl/alloc_cpu.h>
#include <torch/library.h>

namespace {

using at::Tensor;
using c10::Device;
using c10::Stream;
using std::optional;

const Device kDevice(c10::kCUDA, 0);
const Stream kStream(Stream::DEFAULT, kDevice);
const c10::DispatchKeySet kKeys(c10::DispatchKey::CUDA);
const char* const kAssertion = "CUDA error: device-side assert triggered";
bool has_asserted = false;

// Memory

struct HostMemory final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    void* block = c10::alloc_cpu(bytes);
    return {block, block, &c10::free_cpu, kDevice};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
} memory;

Tensor as_host(const Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(), at::TensorOptions(tensor.scalar_type()));
}

Tensor empty(at::IntArrayRef sizes, optional<at::ScalarType> dtype, optional<at::Layout>, optional<Device>,
             optional<bool>, optional<at::MemoryFormat> format) {
  return at::detail::empty_generic(sizes, &memory, kKeys, c10::dtype_or_default(dtype), format);
}

Tensor empty_strided(at::IntArrayRef sizes, at::IntArrayRef strides, optional<at::ScalarType> dtype,
                     optional<at::Layout>, optional<Device>, optional<bool>) {
  return at::detail::empty_strided_generic(sizes, strides, &memory, kKeys, c10::dtype_or_default(dtype));
}

Tensor& copy(Tensor& target, const Tensor& source, bool) {
  TORCH_CHECK(!has_asserted, kAssertion);
  if (target.numel() > 0) as_host(target).copy_(as_host(source));
  return target;
}

const Tensor& resize(const Tensor& tensor, at::IntArrayRef sizes, optional<at::MemoryFormat>) {
  if (tensor.sizes() != sizes) tensor.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  const auto& storage = tensor.storage();
  const size_t needed = at::detail::computeStorageNbytes(sizes, tensor.strides(), tensor.itemsize(), tensor.storage_offset());
  if (needed > storage.nbytes()) {
    auto larger = memory.allocate(needed);
    if (storage.nbytes() > 0) memory.copy_data(larger.get(), storage.data(), storage.nbytes());
    storage.set_data_ptr_noswap(std::move(larger));
    storage.set_nbytes(needed);
  }
  return tensor;
}

Tensor copy_and_resize(const Tensor& source, const Tensor& given) {
  Tensor target = given;
  if (target.is_cuda()) resize(target, source.sizes(), std::nullopt);
  return copy(target, source, false);
}

// Kernels

bool holds(const std::string& text, std::initializer_list<const char*> parts) {
  return std::any_of(parts.begin(), parts.end(), [&](const char* part) { return text.find(part) != text.npos; });
}

void refuse_mixed_devices(const c10::FunctionSchema& schema, torch::jit::Stack& stack) {
  if (schema.name() == "aten::index" || holds(schema.name(), {"index_put", "ctc_loss"})) return;
  for (const auto& argument : torch::jit::last(stack, schema.arguments().size())) {
    std::vector<Tensor> tensors = argument.isTensorList() ? argument.toTensorVector() : std::vector<Tensor>();
    if (argument.isTensor()) tensors.push_back(argument.toTensor());
    for (const Tensor& tensor : tensors) {
      const bool is_welcome = !tensor.defined() || tensor.is_cuda() || tensor.dim() == 0;
      TORCH_CHECK(is_welcome, "Expected all tensors to be on the same device in ", schema.name());
    }
  }
}

void on_the_cpu(const c10::OperatorHandle& kernel, torch::jit::Stack* stack) {
  TORCH_CHECK(!has_asserted, kAssertion);
  refuse_mixed_devices(kernel.schema(), *stack);
  try {
    at::native::cpu_fallback(kernel, stack);
  } catch (const c10::Error& error) {
    // CUDA checks values inside the kernel, and a failed check spoils the process.
    has_asserted = holds(error.what_without_backtrace(), {"out of bounds", "out of range in self", "between 0 and 1"});
    TORCH_CHECK(!has_asserted, kAssertion);
    throw;
  }
}

// One device with one stream, on which all work is done at once.

struct OneDevice final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return c10::kCUDA; }
  c10::DeviceIndex deviceCount() const noexcept override { return 1; }
  Device getDevice() const override { return kDevice; }
  Device exchangeDevice(Device) const override { return kDevice; }
  void setDevice(Device) const override {}
  void uncheckedSetDevice(Device) const noexcept override {}
  Stream getStream(Device) const override { return kStream; }
  Stream getDefaultStream(Device) const override { return kStream; }
  Stream exchangeStream(Stream) const override { return kStream; }
  bool queryStream(const Stream&) const override { return true; }
  void synchronizeStream(const Stream&) const override {}
  void record(void**, const Stream&, const c10::DeviceIndex, const c10::EventFlag) const override {}
  void block(void*, const Stream&) const override {}
  bool queryEvent(void*) const override { return true; }
};

const c10::impl::DeviceGuardImplRegistrar guard(c10::kCUDA, new OneDevice);
const c10::AllocatorRegisterer<c10::kCUDA> allocator(&memory);

}  // namespace

namespace at {

struct CUDAHooks final : CUDAHooksInterface {
  explicit CUDAHooks(CUDAHooksArgs) {}
  void init() const override {}
  bool isBuilt() const override { return true; }
  bool hasPrimaryContext(DeviceIndex) const override { return true; }
  DeviceIndex getCurrentDevice() const override { return 0; }
  DeviceIndex current_device() const override { return 0; }
};

REGISTER_CUDA_HOOKS(CUDAHooks);

}  // namespace at

TORCH_LIBRARY_IMPL(_, CUDA, library) { library.fallback(torch::CppFunction::makeFromBoxedFunction<&on_the_cpu>()); }

TORCH_LIBRARY_IMPL(aten, CUDA, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("copy_", copy);
  library.impl("resize_", resize);
  library.impl("_copy_from_and_resize", copy_and_resize);
  // A view must share its memory, so it cannot go through a copy on the CPU.
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("unfold", at::native::unfold);
  library.impl("_reshape_alias", at::native::_reshape_alias);
}
