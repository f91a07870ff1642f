// Contexts: each thread has a current one, and a stream belongs to one.

#include <thread>

#include "check.h"

int main() {
  check(aclInit(nullptr));
  check(aclrtSetDevice(0));
  aclrtContext defaultContext, context;
  check(aclrtGetCurrentContext(&defaultContext));

  check(aclrtCreateContext(&context, 0));  // It becomes this thread's current context.
  aclrtStream stream;
  check(aclrtCreateStream(&stream));

  std::thread([&] {
    std::printf("A new thread has no context: %d\n", aclrtSynchronizeStream(stream));
    check(aclrtSetCurrentContext(context));
    std::printf("Once it has set one: %d\n", aclrtSynchronizeStream(stream));
  }).join();

  check(aclrtSetCurrentContext(defaultContext));
  std::printf("A stream of another context: %d\n", aclrtSynchronizeStream(stream));
  std::printf("Destroying the default context: %d\n", aclrtDestroyContext(defaultContext));

  check(aclrtSetCurrentContext(context));
  check(aclrtDestroyStream(stream));
  check(aclrtDestroyContext(context));
  check(aclrtResetDevice(0));
  check(aclFinalize());
}
