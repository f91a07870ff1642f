// Streams: one fills a buffer, another waits for it, and a callback reads it.

#include <atomic>
#include <initializer_list>
#include <thread>

#include "check.h"

constexpr size_t kSize = 16 << 20;

void show(void *onHost) {
  std::printf("The callback sees %d\n", static_cast<unsigned char *>(onHost)[kSize - 1]);
}

int main() {
  check(aclInit(nullptr));
  check(aclrtSetDevice(0));
  aclrtContext context;
  check(aclrtGetCurrentContext(&context));
  aclrtStream filler, reader;
  check(aclrtCreateStream(&filler));
  check(aclrtCreateStream(&reader));
  aclrtEvent started, filled;
  check(aclrtCreateEvent(&started));
  check(aclrtCreateEvent(&filled));
  void *onDevice, *onHost;
  check(aclrtMalloc(&onDevice, kSize, ACL_MEM_MALLOC_HUGE_FIRST));
  check(aclrtMallocHost(&onHost, kSize));

  std::atomic<bool> isDone(false);
  std::thread callbacks([&] {
    check(aclrtSetCurrentContext(context));
    while (!isDone) aclrtProcessReport(20);
  });
  const uint64_t threadId = callbacks.native_handle();
  check(aclrtSubscribeReport(threadId, reader));

  check(aclrtRecordEvent(started, filler));
  check(aclrtMemsetAsync(onDevice, kSize, 7, kSize, filler));
  check(aclrtRecordEvent(filled, filler));

  check(aclrtStreamWaitEvent(reader, filled));  // Without this the two streams would race.
  check(aclrtMemcpyAsync(onHost, kSize, onDevice, kSize, ACL_MEMCPY_DEVICE_TO_HOST, reader));
  check(aclrtLaunchCallback(show, onHost, ACL_CALLBACK_BLOCK, reader));
  check(aclrtSynchronizeStream(reader));
  float milliseconds;
  check(aclrtEventElapsedTime(&milliseconds, started, filled));
  std::printf("Filling took %.2f ms\n", milliseconds);

  check(aclrtUnSubscribeReport(threadId, reader));
  isDone = true;
  callbacks.join();
  check(aclrtFree(onDevice));
  check(aclrtFreeHost(onHost));
  for (aclrtEvent event : {started, filled}) check(aclrtDestroyEvent(event));
  for (aclrtStream stream : {filler, reader}) check(aclrtDestroyStream(stream));
  check(aclrtResetDevice(0));
  check(aclFinalize());
}
