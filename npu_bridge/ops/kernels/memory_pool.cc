// Gives the device's sessions a pool for their large tensors.
//
// From malloc, a step would fault its pages in again and again, and leave a fragmented heap.

#include <pthread.h>

#include <atomic>
#include <mutex>

#include "arena.h"
#include "session_keys.h"
#include "tensorflow/core/common_runtime/threadpool_device.h"
#include "tensorflow/core/framework/allocator.h"
#include "tensorflow/core/framework/device_factory.h"

namespace npu_bridge {
namespace {

class MemoryPool : public tensorflow::Allocator {
 public:
  // It is never destroyed, since a fetched array may outlive every session.
  static MemoryPool& Get() {
    static MemoryPool& pool = *new MemoryPool;
    return pool;
  }

  std::string Name() override { return host_.Name(); }
  tensorflow::AllocatorMemoryType GetMemoryType() const override { return host_.GetMemoryType(); }

  void* AllocateRaw(size_t alignment, size_t size) override {
    constexpr size_t kLeastPooled = 32 << 10;
    if (size >= kLeastPooled && alignment <= Arena::kAlignment) {
      const std::lock_guard lock(mutex_);
      if (void* block = arena_.Allocate(size)) return block;
    }
    return host_.AllocateRaw(alignment, size);
  }

  void DeallocateRaw(void* block) override {
    if (!arena_.Holds(block)) return host_.DeallocateRaw(block);
    const std::lock_guard lock(mutex_);
    arena_.Free(block, /*keeps_pages=*/users_ > 0);
  }

  void Trim() {
    const std::lock_guard lock(mutex_);
    arena_.Trim();
  }

  void Join() { ++users_; }
  void Leave() { --users_, Trim(); }

 private:
  MemoryPool() {
    // A forked child may free arrays that its parent fetched.
    const auto unlock = [] { Get().mutex_.unlock(); };
    pthread_atfork([] { Get().mutex_.lock(); }, unlock, unlock);
  }

  tensorflow::Allocator& host_ = *tensorflow::cpu_allocator();
  std::mutex mutex_;
  Arena arena_;
  std::atomic<int> users_{0};
};

class PooledDevice : public tensorflow::ThreadPoolDevice {
 public:
  PooledDevice(const tensorflow::SessionOptions& options, const tensorflow::DeviceAttributes& like)
      : ThreadPoolDevice(options, like.name(), tensorflow::Bytes(like.memory_limit()),
                         like.locality(), &MemoryPool::Get()) {
    MemoryPool::Get().Join();
  }

  ~PooledDevice() override { MemoryPool::Get().Leave(); }
};

// TensorFlow calls each factory after the CPU's, with the devices made so far. This one adds none.
class PoolInstaller : public tensorflow::DeviceFactory {
 public:
  absl::Status ListPhysicalDevices(std::vector<std::string>*) override { return absl::OkStatus(); }

  absl::Status CreateDevices(const tensorflow::SessionOptions& options, const std::string&,
                             std::vector<std::unique_ptr<tensorflow::Device>>* devices) override {
    if (!AsksFor(&options, kPool)) return absl::OkStatus();
    for (auto& device : *devices) {
      if (device->device_type() != tensorflow::DEVICE_CPU) continue;
      device = std::make_unique<PooledDevice>(options, device->attributes());
    }
    return absl::OkStatus();
  }
};

REGISTER_LOCAL_DEVICE_FACTORY("NPU_BRIDGE_POOL", PoolInstaller);

}  // namespace
}  // namespace npu_bridge

extern "C" __attribute__((visibility("default"))) void npu_bridge_trim_pool() {
  npu_bridge::MemoryPool::Get().Trim();
}
