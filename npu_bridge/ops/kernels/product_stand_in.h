// What the stand-ins for matrix products and convolutions share.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "product.h"
#include "stand_in.h"

namespace npu_bridge {

class ProductStandIn : public StandIn {
 public:
  explicit ProductStandIn(tensorflow::OpKernelConstruction* context) : StandIn(context) {
    if (!context->status().ok()) return;
    std::vector<std::string> fused;
    TryGetNodeAttr(original(), "fused_ops", &fused);
    has_relu_ = fused.size() == 2;
  }

 protected:
  virtual bool TryMultiply(tensorflow::OpKernelContext* context,
                           tensorflow::Tensor* result) const = 0;

  // A product of such sizes has too little to gain for giving up TensorFlow's bits.
  static bool IsTiny(std::initializer_list<int64_t> sizes) { return std::max(sizes) <= 16; }

  static bool Allocate(tensorflow::OpKernelContext* context,
                       const absl::StatusOr<tensorflow::TensorShape>& shape,
                       tensorflow::Tensor* result) {
    return shape.ok() && context->allocate_temp(tensorflow::DT_FLOAT, *shape, result).ok();
  }

  // A third input is a bias.
  bool AddBiasAndRelu(tensorflow::OpKernelContext* context, Product* product) const {
    if (context->num_inputs() == 2) return true;
    const tensorflow::Tensor& bias = context->input(2);
    product->bias = Data(bias), product->has_relu = has_relu_;
    return bias.dims() == 1 && bias.NumElements() == product->columns.end &&
           AreTame({absl::MakeSpan(product->bias, product->columns.end)});
  }

 private:
  bool TryCompute(tensorflow::OpKernelContext* context) const final {
    for (int i = 0; i < context->num_inputs(); ++i) {
      if (context->input(i).NumElements() == 0) return false;
    }
    tensorflow::Tensor result;
    if (!TryMultiply(context, &result)) return false;
    context->set_output(0, std::move(result));
    return true;
  }

  bool has_relu_ = false;
};

}  // namespace npu_bridge
