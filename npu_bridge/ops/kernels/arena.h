// One range of addresses, handed out by best fit. A freed block keeps its pages until `Trim`.
#pragma once

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

namespace npu_bridge {

// Only `Holds` is thread-safe.
class Arena {
 public:
  static constexpr size_t kAlignment = 64;

  // As large as the machine's memory. Under a limit on addresses it is empty, and wastes none.
  Arena() {
    rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY) return;
    const size_t size = RoundUp(sysconf(_SC_PHYS_PAGES) * page_, kGrowth);
    void* range = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (range == MAP_FAILED) return;
#ifdef MADV_HUGEPAGE
    madvise(range, size, MADV_HUGEPAGE);
#endif
    begin_ = static_cast<char*>(range), size_ = size;
    AddGap(0, size);
  }

  bool Holds(const void* block) const { return uintptr_t(block) - uintptr_t(begin_) < size_; }

  // Null if there is no room.
  void* Allocate(size_t size) {
    if (size >= size_) return nullptr;
    size = RoundUp(size, kAlignment);
    const auto best = gaps_by_size_.lower_bound({size, 0});
    if (best == gaps_by_size_.end()) return nullptr;
    const auto [room, start] = *best;
    if (!MakeWritable(start + size)) return nullptr;
    RemoveGap(gaps_.find(start));
    if (room > size) AddGap(start + size, room - size);
    blocks_[start] = size;
    return begin_ + start;
  }

  void Free(void* block, bool keeps_pages) {
    size_t start = static_cast<char*>(block) - begin_;
    size_t end = start + blocks_.extract(start).mapped();
    if (const auto after = gaps_.find(end); after != gaps_.end()) end += RemoveGap(after);
    if (auto before = gaps_.lower_bound(start); before != gaps_.begin()) {
      --before;
      if (before->first + before->second == start) start -= RemoveGap(before);
    }
    AddGap(start, end - start);
    if (!keeps_pages) GiveBack(start, end);
  }

  // Gives the pages of all gaps back to the system.
  void Trim() {
    for (const auto& [start, size] : gaps_) GiveBack(start, start + size);
  }

 private:
  using Gaps = std::map<size_t, size_t>;
  static constexpr size_t kGrowth = 32 << 20;

  static size_t RoundUp(size_t size, size_t step) { return (size + step - 1) / step * step; }

  void AddGap(size_t start, size_t size) {
    gaps_.emplace(start, size);
    gaps_by_size_.emplace(size, start);
  }

  size_t RemoveGap(Gaps::iterator gap) {
    const size_t size = gap->second;
    gaps_by_size_.erase({size, gap->first});
    gaps_.erase(gap);
    return size;
  }

  bool MakeWritable(size_t end) {
    if (end <= writable_) return true;
    end = RoundUp(end, kGrowth);
    if (mprotect(begin_ + writable_, end - writable_, PROT_READ | PROT_WRITE) != 0) return false;
    writable_ = end;
    return true;
  }

  void GiveBack(size_t start, size_t end) {
    start = RoundUp(start, page_), end = std::min(end, writable_) / page_ * page_;
    if (start < end) madvise(begin_ + start, end - start, MADV_DONTNEED);
  }

  const size_t page_ = sysconf(_SC_PAGESIZE);
  char* begin_ = nullptr;
  size_t size_ = 0, writable_ = 0;
  std::unordered_map<size_t, size_t> blocks_;  // Like the gaps: from a start to a size.
  Gaps gaps_;
  std::set<std::pair<size_t, size_t>> gaps_by_size_;
};

}  // namespace npu_bridge
