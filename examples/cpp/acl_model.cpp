// A model: load it, fill its float32 input, run it, and print its outputs.
//
// acl_model MODEL [VALUE...]    Values that are not given are 0.

#include <vector>

#include "check.h"

void addBuffer(aclmdlDataset *dataset, size_t size) {
  void *memory;
  check(aclrtMalloc(&memory, size, ACL_MEM_MALLOC_HUGE_FIRST));
  check(aclmdlAddDatasetBuffer(dataset, aclCreateDataBuffer(memory, size)));
}

void *address(aclmdlDataset *dataset, size_t index) {
  return aclGetDataBufferAddr(aclmdlGetDatasetBuffer(dataset, index));
}

void destroy(aclmdlDataset *dataset) {
  for (size_t i = 0; i < aclmdlGetDatasetNumBuffers(dataset); ++i) {
    check(aclrtFree(address(dataset, i)));
    check(aclDestroyDataBuffer(aclmdlGetDatasetBuffer(dataset, i)));
  }
  check(aclmdlDestroyDataset(dataset));
}

void print(aclmdlDesc *desc, aclmdlDataset *outputs, size_t index) {
  const size_t size = aclmdlGetOutputSizeByIndex(desc, index);
  std::printf("Output %zu:", index);
  if (aclmdlGetOutputDataType(desc, index) == ACL_FLOAT) {
    std::vector<float> values(size / sizeof(float));
    check(aclrtMemcpy(values.data(), size, address(outputs, index), size, ACL_MEMCPY_DEVICE_TO_HOST));
    for (float value : values) std::printf(" %g", value);
    std::puts("");
  } else {
    std::printf(" %zu bytes that are not float32\n", size);
  }
}

int main(int argc, char **argv) {
  if (argc < 2) {
    std::fprintf(stderr, "usage: %s MODEL [VALUE...]\n", argv[0]);
    return 2;
  }
  check(aclInit(nullptr));
  check(aclrtSetDevice(0));
  uint32_t model;
  check(aclmdlLoadFromFile(argv[1], &model));
  aclmdlDesc *desc = aclmdlCreateDesc();
  check(aclmdlGetDesc(desc, model));

  const size_t size = aclmdlGetInputSizeByIndex(desc, 0);
  std::vector<float> values;
  for (int i = 2; i < argc; ++i) values.push_back(std::atof(argv[i]));
  if (aclmdlGetNumInputs(desc) != 1 || aclmdlGetInputDataType(desc, 0) != ACL_FLOAT ||
      values.size() * sizeof(float) > size) {
    std::fprintf(stderr, "The model must have one float32 input, with room for the values.\n");
    return 2;
  }
  values.resize(size / sizeof(float));

  aclmdlDataset *inputs = aclmdlCreateDataset(), *outputs = aclmdlCreateDataset();
  addBuffer(inputs, size);
  const size_t outputCount = aclmdlGetNumOutputs(desc);
  for (size_t i = 0; i < outputCount; ++i) addBuffer(outputs, aclmdlGetOutputSizeByIndex(desc, i));

  check(aclrtMemcpy(address(inputs, 0), size, values.data(), size, ACL_MEMCPY_HOST_TO_DEVICE));
  check(aclmdlExecute(model, inputs, outputs));
  for (size_t i = 0; i < outputCount; ++i) print(desc, outputs, i);

  destroy(inputs);
  destroy(outputs);
  check(aclmdlDestroyDesc(desc));
  check(aclmdlUnload(model));
  check(aclrtResetDevice(0));
  check(aclFinalize());
}
