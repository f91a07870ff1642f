// Devices: start, choose a device, ask about it, and stop.

#include "check.h"

int main() {
  check(aclInit(nullptr));
  uint32_t count;
  check(aclrtGetDeviceCount(&count));
  std::printf("%u devices of the kind %s\n", count, aclrtGetSocName());

  const int32_t last = count - 1;
  check(aclrtSetDevice(last));
  int32_t device;
  check(aclrtGetDevice(&device));
  size_t free, total;
  check(aclrtGetMemInfo(ACL_HBM_MEM, &free, &total));
  std::printf("Device %d has %zu of %zu MiB free\n", device, free >> 20, total >> 20);

  std::printf("One device too far: %d\n", aclrtSetDevice(count));
  std::puts(aclGetRecentErrMsg());

  check(aclrtResetDevice(last));
  std::printf("After the reset: %d\n", aclrtGetDevice(&device));
  check(aclFinalize());
}
