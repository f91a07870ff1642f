// Programs for test_programs.py. The argument chooses one, and a failed check ends it with 99.
#include <dlfcn.h>
#include <malloc.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "acl/acl.h"
#include "acl/acl_op_compiler.h"
#include "acl/acl_prof.h"
#include "acl/ops/acl_cblas.h"
#include "acl/ops/acl_dvpp.h"

#define CHECK(condition)                                                                \
    if (!(condition)) {                                                                 \
        fprintf(stderr, "line %d: %s\n%s\n", __LINE__, #condition, aclGetRecentErrMsg()); \
        _exit(99);                                                                      \
    }
#define OK(call) CHECK((call) == ACL_SUCCESS)
#define REFUSED(call, status, words) CHECK((call) == status && strstr(aclGetRecentErrMsg(), words))

typedef std::vector<float> Floats;
static aclrtContext context;
static aclrtStream stream;

static void start() {
    OK(aclInit(nullptr));
    OK(aclrtCreateContext(&context, 0));
    OK(aclrtCreateStream(&stream));
}

static int finish() {
    OK(aclrtDestroyStream(stream));
    OK(aclrtDestroyContext(context));
    return aclFinalize();
}

static void *upload(const Floats &values) {
    void *data;
    size_t size = values.size() * sizeof(float);
    OK(aclrtMalloc(&data, size, ACL_MEM_MALLOC_HUGE_FIRST));
    OK(aclrtMemcpy(data, size, values.data(), size, ACL_MEMCPY_HOST_TO_DEVICE));
    return data;
}

static Floats download(void *data, size_t count) {
    Floats values(count);
    size_t size = count * sizeof(float);
    OK(aclrtSynchronizeStream(stream));
    OK(aclrtMemcpy(values.data(), size, data, size, ACL_MEMCPY_DEVICE_TO_HOST));
    return values;
}

static aclDataBuffer *buffer(const Floats &values) {
    return aclCreateDataBuffer(upload(values), values.size() * sizeof(float));
}

static void python(const char *code) {
    int gil = ((int (*)())dlsym(RTLD_DEFAULT, "PyGILState_Ensure"))();
    int status = ((int (*)(const char *))dlsym(RTLD_DEFAULT, "PyRun_SimpleString"))(code);
    ((void (*)(int))dlsym(RTLD_DEFAULT, "PyGILState_Release"))(gil);
    CHECK(status == 0);
}

static void misuse() {
    void *data = nullptr;
    size_t before, after, total;
    OK(aclrtGetMemInfo(ACL_HBM_MEM, &before, &total));
    REFUSED(aclrtMalloc(nullptr, 8, ACL_MEM_MALLOC_HUGE_FIRST), 100000, "aclrtMalloc failed");
    REFUSED(aclrtMalloc((void **)16, 8, ACL_MEM_MALLOC_HUGE_FIRST), 100000, "can write");
    OK(aclrtGetMemInfo(ACL_HBM_MEM, &after, &total));
    CHECK(before == after);
    REFUSED(aclrtSetDevice(-1), ACL_ERROR_RT_INVALID_DEVICEID, "aclrtSetDevice failed");
    REFUSED(aclrtFree(&data), ACL_ERROR_RT_PARAM_INVALID, "did not come from");
    REFUSED(aclrtLaunchCallback(nullptr, nullptr, ACL_CALLBACK_BLOCK, stream), 100000, "fn");
    REFUSED(aclCreateTensorDesc(ACL_FLOAT, 2, nullptr, ACL_FORMAT_ND), nullptr, "dims");
    REFUSED(aclGetTensorDescType(nullptr), ACL_DT_UNDEFINED, "aclGetTensorDescType failed");
    REFUSED(aclvdecCreateChannelDesc(), nullptr, "aclvdecCreateChannelDesc failed");
    REFUSED(aclvencCreateChannel(nullptr), ACL_ERROR_FEATURE_UNSUPPORTED, "aclvencCreateChannel");
    python("from npu_bridge import runtime; runtime.device_count = lambda: 1 / 0");
    uint32_t count;
    REFUSED(aclrtGetDeviceCount(&count), ACL_ERROR_INTERNAL_ERROR, "ZeroDivisionError");
}

static void callbacks() {
    std::atomic<bool> may_start(false), must_stop(false);
    std::thread worker([&] {
        while (!may_start) usleep(1000);
        while (!must_stop) aclrtProcessReport(10);
    });
    pthread_t id = worker.native_handle(), seen = 0;
    aclrtCallback note = [](void *place) {
        OK(aclrtSetCurrentContext(context));
        REFUSED(aclrtSynchronizeStream(stream), ACL_ERROR_RT_THREAD_SUBSCRIBE, "never end");
        *(pthread_t *)place = pthread_self();
    };
    OK(aclrtSubscribeReport(id, stream));  // Before the thread's first call.
    OK(aclrtLaunchCallback(note, &seen, ACL_CALLBACK_BLOCK, stream));
    may_start = true;
    OK(aclrtSynchronizeStream(stream));
    CHECK(seen == id);
    must_stop = true;
    worker.join();
    OK(aclrtLaunchCallback(note, &seen, ACL_CALLBACK_BLOCK, stream));
    REFUSED(aclrtSynchronizeStream(stream), ACL_ERROR_RT_THREAD_SUBSCRIBE, "is not running");
    OK(aclrtUnSubscribeReport(id, stream));

    pthread_create(&id, nullptr, [](void *) -> void * { for (;;) aclrtProcessReport(10); }, nullptr);
    pthread_cancel(id);
    pthread_join(id, nullptr);
    std::thread([] {  // It may get the id of an earlier thread, but not its context.
        int32_t device;
        CHECK(!*aclGetRecentErrMsg() && aclrtGetDevice(&device) == ACL_ERROR_RT_CONTEXT_NULL);
    }).join();
}

static acldvppPicDesc *picture(acldvppPicDesc *desc, uint32_t width, uint32_t height) {
    void *data;
    uint32_t size = width * height * 3 / 2;
    OK(acldvppMalloc(&data, size));
    OK(aclrtMemset(data, size, width, size));
    OK(acldvppSetPicDescData(desc, data) || acldvppSetPicDescSize(desc, size));
    OK(acldvppSetPicDescWidth(desc, width) || acldvppSetPicDescWidthStride(desc, width));
    OK(acldvppSetPicDescHeight(desc, height) || acldvppSetPicDescHeightStride(desc, height));
    return desc;
}

static void images() {
    acldvppChannelDesc *channel = acldvppCreateChannelDesc();
    OK(acldvppCreateChannel(channel));
    acldvppBatchPicDesc *in = acldvppCreateBatchPicDesc(1), *out = acldvppCreateBatchPicDesc(1);
    picture(acldvppGetPicDesc(in, 0), 128, 64);
    acldvppPicDesc *small = picture(acldvppGetPicDesc(out, 0), 48, 32);
    acldvppRoiConfig *area = acldvppCreateRoiConfig(0, 999, 0, 31);
    acldvppResizeConfig *resize = acldvppCreateResizeConfig();
    uint32_t one = 1, size = 8192, width, height;
    REFUSED(acldvppVpcBatchCropAsync(channel, in, &one, 1, out, &area, stream), 100000, "within");
    OK(acldvppSetRoiConfigRight(area, 63));
    OK(acldvppVpcBatchCropResizeAsync(channel, in, &one, 1, out, &area, resize, stream));
    void *encoded;
    unsigned char bytes[8192];
    OK(acldvppMalloc(&encoded, size));
    OK(acldvppJpegEncodeAsync(channel, small, encoded, &size, acldvppCreateJpegeConfig(), stream));
    OK(aclrtSynchronizeStream(stream));
    OK(aclrtMemcpy(bytes, 1, acldvppGetPicDescData(small), 1, ACL_MEMCPY_DEVICE_TO_HOST));
    CHECK(bytes[0] == 128);
    OK(aclrtMemcpy(bytes, sizeof bytes, encoded, size, ACL_MEMCPY_DEVICE_TO_HOST));
    acldvppJpegFormat format;
    OK(acldvppJpegGetImageInfoV2(bytes, size, &width, &height, nullptr, &format));
    CHECK(width == 48 && height == 32 && format == ACL_JPEG_CSS_420);
}

static int calls() {
    start();
    CHECK(download(upload({1, 2, 3}), 3) == Floats({1, 2, 3}));
    aclrtEvent first, second;
    float ms = -1;
    OK(aclrtCreateEvent(&first) || aclrtCreateEvent(&second));
    OK(aclrtRecordEvent(first, stream) || aclrtRecordEvent(second, stream));
    OK(aclrtSynchronizeEvent(second) || aclrtEventElapsedTime(&ms, first, second));
    CHECK(ms >= 0);

    int64_t dims[] = {2, -1}, size;
    aclTensorDesc *desc = aclCreateTensorDesc(ACL_FLOAT, 2, dims, ACL_FORMAT_ND);
    dims[1] = 5;
    aclSetTensorDescName(desc, "caf\xe9");
    const char *name = aclGetTensorDescName(desc);
    aclSetTensorDescName(desc, "other");
    CHECK(!strcmp(aclGetTensorDescName(desc), "other") && !strcmp(name, "caf\xe9"));
    CHECK(aclGetTensorDescDimV2(desc, 1, &size) == 0 && size == -1);
    ACL_APP_LOG(ACL_ERROR, "%s %d%%", "logged", 100);
    callbacks();
    images();
    misuse();
    return finish();
}

static struct Late {
    bool is_used;
    ~Late() {
        if (is_used) printf("destructor %d\n", finish());
    }
} late;

// The locale, and the handler of each signal.
static std::string settings() {
    std::string text = setlocale(LC_ALL, nullptr);
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        sigaction(number, nullptr, &action);
        text += " " + std::to_string((size_t)action.sa_handler);
    }
    return text;
}

static int process() {
    printf("first\n");
    std::string before = settings();
    std::thread(start).join();  // Python's first thread ends long before the program does.
    OK(aclrtSetCurrentContext(context));
    CHECK(settings() == before);
    std::thread([] { for (;;) aclrtGetSocName(); }).detach();
    void *data = upload({7});
    pid_t child = fork();
    if (!child) _exit(aclrtFree(data) ? 1 : 5);
    int status;
    CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 5);
    OK(aclrtFree(data));
    printf("last\n");
    late.is_used = true;
    return 3;
}

static void run_threads(int rounds) {
    std::vector<std::thread> threads;
    for (int i = 0; i < 8; i++) threads.emplace_back([=] {
        OK(aclrtSetCurrentContext(context));
        for (int round = 0; round < rounds; round++) {  // Ten calls a round.
            void *data = upload({1});
            aclTensorDesc *desc = aclCreateTensorDesc(ACL_FLOAT, 0, nullptr, ACL_FORMAT_ND);
            aclSetTensorDescName(desc, std::to_string((size_t)data).c_str());
            CHECK(*aclGetTensorDescName(desc));
            aclDestroyTensorDesc(desc);
            OK(aclrtMemset(data, 4, 0, 4) || aclrtFree(data));
            REFUSED(aclrtFree(data), ACL_ERROR_RT_PARAM_INVALID, "freed");
        }
    });
    for (std::thread &thread : threads) thread.join();
}

static int leaks() {
    start();
    for (int round = 0; round < 2; round++) {
        run_threads(round ? 1250 : 50);
        for (int i = 0; i < 100; i++) run_threads(1);
        python("import gc, sys; gc.collect(); print(sys.getallocatedblocks(), flush=True)");
        printf("%zu\n", mallinfo2().uordblks);
        fflush(stdout);
    }
    return finish();
}

static void operators() {
    int64_t dims[] = {2};
    aclTensorDesc *desc = aclCreateTensorDesc(ACL_FLOAT, 1, dims, ACL_FORMAT_ND);
    aclDataBuffer *in = buffer({-4, 2}), *out = buffer({0, 0});
    aclopAttr *attr = aclopCreateAttr();
    OK(aclopSetAttrFloat(attr, "alpha", 0.25f));
    OK(aclopCompile("LeakyRelu", 1, &desc, 1, &desc, attr, ACL_ENGINE_SYS, ACL_COMPILE_SYS, nullptr));
    OK(aclopExecuteV2("LeakyRelu", 1, &desc, &in, 1, &desc, &out, attr, stream));
    CHECK(download(aclGetDataBufferAddr(out), 2) == Floats({-1, 2}));
    void *c = upload({1});
    OK(aclblasGemmEx(ACL_TRANS_N, ACL_TRANS_N, ACL_TRANS_N, 1, 1, 2, upload({2}), upload({1, 2}), -1,
                     ACL_FLOAT, upload({3, 4}), -1, ACL_FLOAT, upload({5}), c, -1, ACL_FLOAT,
                     ACL_COMPUTE_HIGH_PRECISION, stream));
    CHECK(download(c, 1)[0] == 27);
}

// model.json doubles rows of two values, and has the gears 1 and 2.
static uint32_t model;
static aclmdlDataset *inputs, *outputs;

static void run_model() {
    OK(aclmdlLoadFromFile("model.json", &model));
    aclmdlDesc *desc = aclmdlCreateDesc();
    aclmdlBatch gears;
    aclmdlIODims dims;
    size_t index;
    OK(aclmdlGetDesc(desc, model) || aclmdlGetDynamicBatch(desc, &gears));
    CHECK(gears.batchCount == 2 && gears.batch[1] == 2);
    OK(aclmdlGetInputDims(desc, 0, &dims));
    CHECK(!strcmp(dims.name, "x") && dims.dimCount == 2 && dims.dims[0] == -1 && dims.dims[1] == 2);
    OK(aclmdlGetInputIndexByName(desc, ACL_DYNAMIC_TENSOR_NAME, &index));
    inputs = aclmdlCreateDataset(), outputs = aclmdlCreateDataset();
    OK(aclmdlAddDatasetBuffer(inputs, buffer({1, 2, 3, 4})));
    OK(aclmdlAddDatasetBuffer(inputs, buffer(Floats(16))));
    OK(aclmdlAddDatasetBuffer(outputs, buffer(Floats(4))));
    dims.dimCount = 129;
    REFUSED(aclmdlSetInputDynamicDims(model, inputs, index, &dims), 100000, "dimCount");
    OK(aclmdlSetDynamicBatchSize(model, inputs, index, 2) || aclmdlExecute(model, inputs, outputs));
    void *result = aclGetDataBufferAddr(aclmdlGetDatasetBuffer(outputs, 0));
    CHECK(download(result, 4) == Floats({2, 4, 6, 8}));
}

static int models() {
    std::string before = settings();
    start();
    uint32_t device = 0;
    OK(aclprofInit("profile, and no more", 7));
    aclprofConfig *config = aclprofCreateConfig(&device, 1, ACL_AICORE_NONE, nullptr, ACL_PROF_TASK_TIME);
    OK(aclprofStart(config));
    run_model();
    OK(aclprofStop(config) || aclprofDestroyConfig(config) || aclprofFinalize());
    operators();
    CHECK(settings() == before);
    late.is_used = true;
    return 0;
}

static int abrupt() {
    start();
    run_model();
    for (int i = 0; i < 200; i++) OK(aclmdlExecuteAsync(model, inputs, outputs, stream));
    std::thread([] {
        aclrtSetCurrentContext(context);
        for (;;) aclmdlExecute(model, inputs, outputs);
    }).detach();
    usleep(20000);
    exit(4);
}

int main(int, char **argv) {
    std::map<std::string, int (*)()> scenarios = {
        {"calls", calls}, {"process", process}, {"leaks", leaks}, {"models", models}, {"abrupt", abrupt}};
    return scenarios.at(argv[1])();
}
