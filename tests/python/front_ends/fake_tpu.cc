// Gives TensorFlow host-memory devices named TPU:i and TPU_SYSTEM:0. The real TPUStrategy then traces, and the real
// runtime calls its bridge and its placer. Nothing is ever compiled for a TPU, or run on one.
#include <cstring>

#include "tensorflow/core/common_runtime/local_device.h"
#include "tensorflow/core/framework/device_factory.h"
#include "tensorflow/core/framework/kernel_def_builder.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/tensor.h"

using namespace tensorflow;

struct Copies : DeviceContext {
  static void Copy(const Tensor* from, Tensor* to, StatusCallback done) {
    if (DataTypeCanUseMemcpy(from->dtype()) && to->IsInitialized() && to->TotalBytes() == from->TotalBytes()) {
      memcpy(to->data(), from->data(), from->TotalBytes());
    } else {
      *to = *from;
    }
    done(absl::OkStatus());
  }
  void CopyCPUTensorToDevice(const Tensor* from, Device*, Tensor* to, StatusCallback done, bool) const override {
    Copy(from, to, done);
  }
  void CopyDeviceTensorToCPU(const Tensor* from, absl::string_view, Device*, Tensor* to, StatusCallback done) override {
    Copy(from, to, done);
  }
  void CopyTensorInSameDevice(const Tensor* from, Device*, Tensor* to, StatusCallback done) const override {
    Copy(from, to, done);
  }
};

struct Core : LocalDevice {
  Copies* copies = new Copies;
  AcceleratorDeviceInfo info;

  Core(const SessionOptions& options, const std::string& name, const std::string& type)
      : LocalDevice(options, BuildDeviceAttributes(name, DeviceType(type), Bytes(1ll << 33), DeviceLocality())) {
    info.default_context = copies;
    set_tensorflow_accelerator_device_info(&info);
  }
  absl::Status Sync() override { return absl::OkStatus(); }
  Allocator* GetAllocator(AllocatorAttributes) override { return cpu_allocator(); }
  absl::Status TryGetDeviceContext(DeviceContext** context) override {
    copies->Ref();
    *context = copies;
    return absl::OkStatus();
  }
  absl::Status MakeTensorFromProto(const TensorProto& proto, const AllocatorAttributes, Tensor* tensor) override {
    return tensor->FromProto(cpu_allocator(), proto) ? absl::OkStatus() : absl::InvalidArgumentError("bad tensor");
  }
};

struct Cores : DeviceFactory {
  std::string type;
  int count;

  Cores(const char* type, int count) : type(type), count(count) {}
  absl::Status ListPhysicalDevices(std::vector<std::string>* names) override {
    for (int i = 0; i < count; i++) names->push_back("/physical_device:" + type + ":" + std::to_string(i));
    return absl::OkStatus();
  }
  absl::Status CreateDevices(const SessionOptions& options, const std::string& prefix,
                             std::vector<std::unique_ptr<Device>>* devices) override {
    for (int i = 0; i < count; i++) {
      devices->emplace_back(new Core(options, prefix + "/device:" + type + ":" + std::to_string(i), type));
    }
    return absl::OkStatus();
  }
};

extern "C" void add_tpu(int cores) {
  DeviceFactory::Register("TPU", std::make_unique<Cores>("TPU", cores), 40, false);
  DeviceFactory::Register("TPU_SYSTEM", std::make_unique<Cores>("TPU_SYSTEM", 1), 30, false);
}

// Lets the placer put an op on a type of device. The kernel cannot be made.
extern "C" void add_kernel(const char* op, const char* device) {
  kernel_factory::OpKernelRegistrar(KernelDefBuilder(op).Device(device).Build(), op,
                                    [](OpKernelConstruction*) -> OpKernel* { return nullptr; });
}
