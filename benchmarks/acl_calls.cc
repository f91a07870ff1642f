// Times AscendCL's C interface for benchmarks/acl_c.py. Its argument names a case, and it prints
// that case's figures on one line.

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "acl/acl.h"

namespace {

constexpr size_t kCopyBytes = 64 << 20;
constexpr size_t kSmallBytes = 256;
constexpr int kThreads = 8;
constexpr int kRounds = 16;
constexpr int kThreadedCalls = 100000;
constexpr int kCallsInCycle = 10;

void Check(aclError status) {
  if (status != ACL_SUCCESS) {
    std::cerr << status << ": " << aclGetRecentErrMsg() << "\n";
    std::_Exit(1);
  }
}

template <typename Work>
double Seconds(Work work, int repeats = 1) {
  const auto started = std::chrono::steady_clock::now();
  for (int i = 0; i < repeats; ++i) work();
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - started;
  return taken.count() / repeats;
}

double Median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

void* DeviceBuffer(size_t size) {
  void* buffer = nullptr;
  Check(aclrtMalloc(&buffer, size, ACL_MEM_MALLOC_HUGE_FIRST));
  Check(aclrtMemset(buffer, size, 1, size));
  return buffer;
}

// Prints the seconds of memcpy, of a copy to the device, and of one back.
void Copies() {
  std::vector<char> source(kCopyBytes, 1), target(kCopyBytes, 2);
  void* device = DeviceBuffer(kCopyBytes);
  // Through a volatile pointer, so that the compiler keeps a copy that nobody reads.
  void* (*volatile plain_copy)(void*, const void*, size_t) = std::memcpy;
  std::vector<double> plain, to_device, to_host;
  for (int i = 0; i < 21; ++i) {
    plain.push_back(Seconds([&] { plain_copy(target.data(), source.data(), kCopyBytes); }));
    to_device.push_back(Seconds([&] {
      Check(aclrtMemcpy(device, kCopyBytes, source.data(), kCopyBytes, ACL_MEMCPY_HOST_TO_DEVICE));
    }));
    to_host.push_back(Seconds([&] {
      Check(aclrtMemcpy(target.data(), kCopyBytes, device, kCopyBytes, ACL_MEMCPY_DEVICE_TO_HOST));
    }));
  }
  Check(aclrtFree(device));
  std::cout << Median(plain) << " " << Median(to_device) << " " << Median(to_host) << "\n";
}

// Prints the seconds of aclrtGetDevice, and of a small copy.
void SmallCalls() {
  int32_t id = 0;
  char host[kSmallBytes] = {};
  void* device = DeviceBuffer(kSmallBytes);
  const auto copy = [&] {
    Check(aclrtMemcpy(device, kSmallBytes, host, kSmallBytes, ACL_MEMCPY_HOST_TO_DEVICE));
  };
  const auto get_device = [&] { Check(aclrtGetDevice(&id)); };
  std::cout << Seconds(get_device, 10000) << " " << Seconds(copy, 10000) << "\n";
  Check(aclrtFree(device));
}

// Makes kCallsInCycle calls, which take and release memory and handles.
void Cycle(aclrtContext context) {
  Check(aclrtSetCurrentContext(context));
  void *host = nullptr, *device = DeviceBuffer(kSmallBytes);
  Check(aclrtMallocHost(&host, kSmallBytes));
  aclDataBuffer* buffer = aclCreateDataBuffer(device, kSmallBytes);
  const void* source = aclGetDataBufferAddr(buffer);
  Check(aclrtMemcpy(host, kSmallBytes, source, kSmallBytes, ACL_MEMCPY_DEVICE_TO_HOST));
  Check(aclDestroyDataBuffer(buffer));
  Check(aclrtFreeHost(host));
  Check(aclrtFree(device));
}

size_t ResidentBytes() {
  size_t pages = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> pages >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

// Prints the resident bytes at first, and after each round of calls from new threads.
void Threads() {
  aclrtContext context = nullptr;
  Check(aclrtGetCurrentContext(&context));
  std::cout << ResidentBytes();
  for (int round = 0; round < kRounds; ++round) {
    std::vector<std::thread> threads;
    for (int i = 0; i < kThreads; ++i) {
      threads.emplace_back([context] {
        for (int n = 0; n < kThreadedCalls / kThreads; n += kCallsInCycle) Cycle(context);
      });
    }
    for (std::thread& thread : threads) thread.join();
    std::cout << " " << ResidentBytes();
  }
  std::cout << "\n";
}

}  // namespace

int main(int argc, char** argv) {
  const std::string name = argc > 1 ? argv[1] : "start";
  Check(aclInit(nullptr));
  Check(aclrtSetDevice(0));
  if (name == "start") Check(aclrtFree(DeviceBuffer(kSmallBytes)));
  if (name == "copies") Copies();
  if (name == "small") SmallCalls();
  if (name == "threads") Threads();
  Check(aclrtResetDevice(0));
  Check(aclFinalize());
}
