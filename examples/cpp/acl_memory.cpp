// Memory: copy to the device and back, or share it on a board. Then see three mistakes caught.

#include "check.h"

void explain(aclError status) { std::puts(status ? aclGetRecentErrMsg() : "That went unnoticed."); }

int main() {
  check(aclInit(nullptr));
  check(aclrtSetDevice(0));
  aclrtRunMode mode;
  check(aclrtGetRunMode(&mode));

  float values[] = {0, 1, 2, 3};
  const size_t size = sizeof values;
  void *memory;
  check(aclrtMalloc(&memory, size, ACL_MEM_MALLOC_HUGE_FIRST));
  float *onDevice = static_cast<float *>(memory);

  if (mode == ACL_DEVICE) {
    std::puts("On a board, the program stores its values itself");
    for (int i = 0; i < 4; ++i) onDevice[i] = values[i];
  } else {
    check(aclrtMemcpy(onDevice, size, values, size, ACL_MEMCPY_HOST_TO_DEVICE));
  }
  check(aclrtMemset(onDevice + 3, sizeof(float), 0, sizeof(float)));
  check(aclrtMemcpy(values, size, onDevice, size, ACL_MEMCPY_DEVICE_TO_HOST));
  std::printf("With the last one cleared: %g %g %g %g\n", values[0], values[1], values[2], values[3]);

  explain(aclrtMemcpy(onDevice + 1, size, values, size, ACL_MEMCPY_HOST_TO_DEVICE));
  explain(aclrtFreeHost(onDevice));
  check(aclrtFree(onDevice));
  explain(aclrtMemset(onDevice, size, 0, size));

  check(aclrtResetDevice(0));
  check(aclFinalize());
}
