// Two tensors as the operands of a matrix product, batched or not.
#pragma once

#include "product_tasks.h"
#include "tensorflow/core/util/matmul_bcast.h"

namespace npu_bridge {

class Matrices {
 public:
  // Both need two dimensions at least.
  Matrices(const tensorflow::Tensor& x, bool transposes_x, const tensorflow::Tensor& y,
           bool transposes_y)
      : a_(x, transposes_x),
        b_(y, transposes_y),
        batches_(x.shape().dim_sizes(), y.shape().dim_sizes()) {}

  bool fit() const { return batches_.IsValid() && a_.columns == b_.rows; }
  int64_t rows() const { return a_.rows; }
  int64_t columns() const { return b_.columns; }
  int64_t depth() const { return a_.columns; }

  absl::StatusOr<tensorflow::TensorShape> ProductShape() const {
    tensorflow::TensorShape shape = batches_.output_batch_shape();
    TF_RETURN_IF_ERROR(shape.AddDimWithStatus(a_.rows));
    TF_RETURN_IF_ERROR(shape.AddDimWithStatus(b_.columns));
    return shape;
  }

  int64_t count() const { return batches_.output_batch_size(); }

  Product At(int64_t index, float* result) const {
    const bool is_shared = batches_.IsBroadcastingRequired();
    const float* a = a_.At(is_shared ? batches_.x_batch_indices()[index] : index);
    const float* b = b_.At(is_shared ? batches_.y_batch_indices()[index] : index);
    return {{a, a_.stride, {}, {}, a_.is_transposed},
            {b, b_.stride, b_.is_transposed},
            {result + index * a_.rows * b_.columns, b_.columns},
            {0, a_.rows},
            {0, b_.columns},
            {0, a_.columns}};
  }

 private:
  struct Operand {
    Operand(const tensorflow::Tensor& tensor, bool is_transposed)
        : data(tensor.flat<float>().data()),
          rows(tensor.dim_size(tensor.dims() - (is_transposed ? 1 : 2))),
          columns(tensor.dim_size(tensor.dims() - (is_transposed ? 2 : 1))),
          stride(is_transposed ? rows : columns),
          is_transposed(is_transposed) {}

    const float* At(int64_t index) const { return data + index * rows * columns; }

    const float* data;
    int64_t rows, columns, stride;
    bool is_transposed;
  };

  const Operand a_, b_;
  const tensorflow::MatMulBCast batches_;
};

}  // namespace npu_bridge
