// The few facts of TensorFlow's XLA kernels that its Python does not offer, for xla_kernels.py to call.
// The declarations stand in for headers that take minutes to compile, or that the package lacks.
#include <functional>
#include <memory>
#include <string>
#include <unordered_set>

#include "absl/types/span.h"

namespace mlir {
struct Pass {
  virtual ~Pass();
};
void registerPass(const std::function<std::unique_ptr<Pass>()>&);
}  // namespace mlir

namespace tensorflow {
enum DataType : int {};
class KernelDef;
struct XlaOpRegistry {
  static void RegisterBackend(const std::string& device, absl::Span<const DataType> types, bool (*filter)(KernelDef*));
  static void RegisterCompilationKernels();
  static const std::unordered_set<std::string>* CompileTimeConstantInputArgNames(const std::string& op);
  static bool IsMetadataOp(const std::string& op);
};
namespace tf2xla::internal {
std::unique_ptr<mlir::Pass> CreateMarkOpsForOutsideCompilationPass();
}
}  // namespace tensorflow

using tensorflow::XlaOpRegistry;

extern "C" void register_backend(const char* device, const tensorflow::DataType* types, size_t count) {
  XlaOpRegistry::RegisterBackend(device, {types, count}, nullptr);
}

extern "C" void register_kernels_and_pass() {
  XlaOpRegistry::RegisterCompilationKernels();
  mlir::registerPass(tensorflow::tf2xla::internal::CreateMarkOpsForOutsideCompilationPass);
}

extern "C" bool needs_constant(const char* op, const char* input) {
  const auto* inputs = XlaOpRegistry::CompileTimeConstantInputArgNames(op);
  return inputs != nullptr && inputs->count(input) > 0;
}

extern "C" bool reads_only_shapes(const char* op) { return XlaOpRegistry::IsMetadataOp(op); }
