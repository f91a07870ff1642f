// Exclusive access to many variables at once, whether reference or resource.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"

namespace npu_bridge {

// Holds the variables that are an op's first inputs. To write to them: Lock, PrepareWrite for
// each, write, Commit. Until the writing starts, a failure leaves every variable as it was.
class LockedVariables {
 public:
  static constexpr absl::StatusCode kUninitialised = absl::StatusCode::kFailedPrecondition;

  explicit LockedVariables(tensorflow::OpKernelContext* context) : context_(context) {}

  // Fails if a variable is missing, uninitialised or given twice. A resource variable that was
  // never assigned is missing, and fails with the code `if_missing`.
  absl::Status Lock(int count, absl::StatusCode if_missing = kUninitialised) {
    entries_.resize(count);
    std::vector<tensorflow::mutex*> mutexes(count);
    for (int i = 0; i < count; ++i) {
      if (context_->input_is_ref(i)) {
        mutexes[i] = context_->input_ref_mutex(i);
        continue;
      }
      if (context_->input(i).NumElements() != 1) {
        return absl::InvalidArgumentError(absl::StrCat("Input ", i, " must be one variable"));
      }
      const absl::Status found = LookupResource(context_, Handle(i), &entries_[i].resource);
      if (absl::IsNotFound(found)) return Uninitialised(i, if_missing);
      TF_RETURN_IF_ERROR(found);
      mutexes[i] = entries_[i].resource->mu();
    }

    std::sort(mutexes.begin(), mutexes.end());  // TensorFlow's own order, against deadlock
    if (std::adjacent_find(mutexes.begin(), mutexes.end()) != mutexes.end()) {
      return absl::InvalidArgumentError("A variable to be updated was given more than once");
    }
    locks_.reserve(count);
    for (tensorflow::mutex* mutex : mutexes) locks_.emplace_back(*mutex);

    for (int i = 0; i < count; ++i) {
      Entry& entry = entries_[i];
      if (!entry.resource) entry.reference = context_->mutable_input(i, /*lock_held=*/true);
      const bool ready = entry.resource ? entry.resource->is_initialized : value(i).IsInitialized();
      if (!ready) return Uninitialised(i);
    }
    return absl::OkStatus();
  }

  const tensorflow::Tensor& value(int i) const {
    return entries_[i].resource ? *entries_[i].resource->tensor() : entries_[i].reference;
  }

  // Says where variable i's new value goes; the caller must write all of it. That is the present
  // buffer, unless an earlier read of a resource variable still shares it. Then it is a fresh one,
  // and nothing is copied. Reads in copy-on-read mode share nothing, so that mode writes in place.
  absl::Status PrepareWrite(int i, void** destination) {
    Entry& entry = entries_[i];
    const tensorflow::Tensor& present = value(i);
    if (!entry.resource || present.NumElements() == 0 || present.RefCountIsOne()) {
      *destination = present.data();
      return absl::OkStatus();
    }
    tensorflow::Tensor fresh;
    TF_RETURN_IF_ERROR(context_->allocate_temp(present.dtype(), present.shape(), &fresh));
    *destination = fresh.data();
    replacements_.emplace_back(entry.resource->tensor(), std::move(fresh));
    return absl::OkStatus();
  }

  void Commit() {
    for (auto& [variable, fresh] : replacements_) *variable = std::move(fresh);
  }

 private:
  struct Entry {
    tensorflow::core::RefCountPtr<tensorflow::Var> resource;  // null for a reference variable
    tensorflow::Tensor reference;
  };

  const tensorflow::ResourceHandle& Handle(int i) const {
    return context_->input(i).flat<tensorflow::ResourceHandle>()(0);
  }

  absl::Status Uninitialised(int i, absl::StatusCode code = kUninitialised) const {
    const std::string name =
        context_->input_is_ref(i) ? context_->op_kernel().requested_input(i) : Handle(i).name();
    return absl::Status(code, absl::StrCat("Variable ", name, " is uninitialized"));
  }

  tensorflow::OpKernelContext* context_;
  std::vector<Entry> entries_;
  std::vector<std::pair<tensorflow::Tensor*, tensorflow::Tensor>> replacements_;
  std::vector<tensorflow::mutex_lock> locks_;  // Last: they are released while their owners live.
};

}  // namespace npu_bridge
