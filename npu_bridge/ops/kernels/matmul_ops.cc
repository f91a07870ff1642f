// A float32 matrix multiply, batched or not, that gives a row the same bits in any batch.

#include <algorithm>

#include "matmul.h"
#include "parallel.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/util/matmul_bcast.h"

namespace npu_bridge {
namespace {

using tensorflow::OpKernelContext;
using tensorflow::Tensor;

// The multiplications that make it worth waking another thread.
constexpr int64_t kWorkForThread = 1 << 20;
// A multiple of every variant's tile.
constexpr int64_t kRowStep = 12, kColumnStep = 32;

int64_t Pieces(int64_t size, int64_t piece) { return (size + piece - 1) / piece; }

// The last two dimensions of a tensor, transposed or not.
struct Operand {
  Operand(const Tensor& tensor, bool is_transposed)
      : rows(tensor.dim_size(tensor.dims() - 2)),
        columns(tensor.dim_size(tensor.dims() - 1)),
        view{tensor.flat<float>().data(), columns, 1} {
    if (!is_transposed) return;
    std::swap(rows, columns);
    std::swap(view.row_stride, view.column_stride);
  }

  MatrixView From(int64_t matrix, int64_t row, int64_t column) const {
    const int64_t offset = row * view.row_stride + column * view.column_stride;
    return {view.data + matrix * rows * columns + offset, view.row_stride, view.column_stride};
  }

  int64_t rows, columns;
  MatrixView view;
};

class MatMulOp : public tensorflow::OpKernel {
 public:
  explicit MatMulOp(tensorflow::OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("adj_x", &transposes_a_));
    OP_REQUIRES_OK(context, context->GetAttr("adj_y", &transposes_b_));
    OP_REQUIRES_OK(context, context->GetAttr("is_batched", &is_batched_));
  }

  void Compute(OpKernelContext* context) override {
    const Tensor &x = context->input(0), &y = context->input(1);
    const auto mismatch = [&] {
      return absl::InvalidArgumentError(absl::StrCat("Matrix size-incompatible: In[0]: ",
                                                     x.shape().DebugString(),
                                                     ", In[1]: ", y.shape().DebugString()));
    };
    OP_REQUIRES(context, x.dims() >= 2 && y.dims() >= 2, mismatch());
    OP_REQUIRES(context, is_batched_ || x.dims() + y.dims() == 4, mismatch());
    const tensorflow::MatMulBCast batches(x.shape().dim_sizes(), y.shape().dim_sizes());
    const Operand a(x, transposes_a_), b(y, transposes_b_);
    OP_REQUIRES(context, batches.IsValid() && a.columns == b.rows, mismatch());

    tensorflow::TensorShape shape = batches.output_batch_shape();
    OP_REQUIRES_OK(context, shape.AddDimWithStatus(a.rows));
    OP_REQUIRES_OK(context, shape.AddDimWithStatus(b.columns));
    Tensor* product = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, shape, &product));
    if (x.NumElements() == 0 || y.NumElements() == 0) {
      product->flat<float>().setZero();
    } else {
      MultiplyAll(context, batches, a, b, product->flat<float>().data());
    }
  }

 private:
  static void MultiplyAll(OpKernelContext* context, const tensorflow::MatMulBCast& batches,
                          const Operand& a, const Operand& b, float* c) {
    const int64_t m = a.rows, n = b.columns, count = batches.output_batch_size();
    const int64_t threads =
        std::clamp<int64_t>(count * m * n * a.columns / kWorkForThread, 1, UsableThreads(context));
    const int64_t rows = kRowStep * Pieces(Pieces(m, Pieces(m, kMaxBlockRows)), kRowStep);
    const int64_t down = Pieces(m, rows);
    // Cut across too, where there would be too few blocks to keep every thread busy to the end.
    const int64_t cuts = count * down >= 3 * threads || count * down % threads == 0 ? 1 : threads;
    const int64_t columns = kColumnStep * Pieces(Pieces(n, cuts), kColumnStep);
    const int64_t across = Pieces(n, columns);

    const bool is_shared = batches.IsBroadcastingRequired();
    const auto multiply = [&](int64_t begin, int64_t end) {
      for (int64_t block = begin; block < end; ++block) {
        const int64_t matrix = block / (down * across);
        const int64_t i = block / across % down * rows, j = block % across * columns;
        NPU_DISPATCH(Multiply)({a.From(is_shared ? batches.x_batch_indices()[matrix] : matrix, i, 0),
                                b.From(is_shared ? batches.y_batch_indices()[matrix] : matrix, 0, j),
                                c + (matrix * m + i) * n + j, n, std::min(rows, m - i),
                                std::min(columns, n - j), a.columns});
      }
    };
    const int64_t blocks = count * down * across;
    ForEachBlock(context, blocks, multiply, threads == 1 ? blocks : Pieces(blocks, 8 * threads));
  }

  bool transposes_a_, transposes_b_, is_batched_;
};

REGISTER_OP("NpuMatMul")
    .Input("x: float")
    .Input("y: float")
    .Output("output: float")
    .Attr("adj_x: bool")
    .Attr("adj_y: bool")
    .Attr("is_batched: bool = true")
    .SetShapeFn(tensorflow::shape_inference::BatchMatMulV2Shape);
REGISTER_KERNEL_BUILDER(Name("NpuMatMul").Device(tensorflow::DEVICE_CPU), MatMulOp);

}  // namespace
}  // namespace npu_bridge
