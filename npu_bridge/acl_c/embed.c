/* Starts Python inside a C program, or finds the running one, and hands it each call.
 *
 * build.py defines LIBPYTHON, PYTHON_EXECUTABLE and PACKAGE_PARENT. Python's functions are looked
 * up at run time, so that the library needs no Python.h, and brings no second Python into a first.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

/* A call's first slot is its result, which starts as that of a failure. The arguments follow. */
typedef union {
    int64_t integer;
    double real;
} Slot;
typedef void (*Dispatch)(const char *name, Slot *slots);

/* PyPreConfig and PyStatus. The first has room for fields that later versions may add. */
typedef struct {
    int kind, parse_argv, isolated, use_environment, configure_locale, coerce_c_locale,
        coerce_c_locale_warn, utf8_mode, others[24];
} PreConfig;
typedef struct {
    int kind;
    const char *function, *message;
    int exit_code;
} InitStatus;

#define PYTHON_FUNCTIONS(X)                                      \
    X(int, Py_IsInitialized, (void))                             \
    X(void, PyPreConfig_InitIsolatedConfig, (PreConfig *))       \
    X(InitStatus, Py_PreInitialize, (const PreConfig *))         \
    X(wchar_t *, Py_DecodeLocale, (const char *, size_t *))      \
    X(void, Py_SetProgramName, (const wchar_t *))                \
    X(void, Py_InitializeEx, (int))                              \
    X(void *, Py_BuildValue, (const char *, ...))                \
    X(void *, PyRun_String, (const char *, int, void *, void *)) \
    X(void, Py_DecRef, (void *))                                 \
    X(void, PyErr_Clear, (void))                                 \
    X(void *, PyEval_SaveThread, (void))                         \
    X(void, PyEval_RestoreThread, (void *))                      \
    X(int, PyGILState_Check, (void))                             \
    X(int, PyGILState_Ensure, (void))                            \
    X(void, PyGILState_Release, (int))                           \
    X(void *, PyGILState_GetThisThreadState, (void))             \
    X(void, PyThreadState_Clear, (void *))                       \
    X(void, PyThreadState_Delete, (void *))                      \
    X(void, PyOS_BeforeFork, (void))                             \
    X(void, PyOS_AfterFork_Parent, (void))                       \
    X(void, PyOS_AfterFork_Child, (void))
#define DECLARE(result, name, parameters) static result(*name) parameters;
PYTHON_FUNCTIONS(DECLARE)

enum { PY_FILE_INPUT = 257, PY_GIL_UNLOCKED = 1 };

static const char BOOT[] =
    "import os, sys, traceback\n"
    "try:\n"
    "    import signal\n" /* Its first import takes SIGINT, so that must happen here. */
    "    if os.fsdecode(parent) not in sys.path:\n"
    "        sys.path.append(os.fsdecode(parent))\n"
    "    from npu_bridge.acl_c.host import connect\n"
    "    connect(dispatch, watch_exit)\n"
    "except BaseException:\n"
    "    traceback.print_exc()\n";

static Dispatch dispatch;
static char start_failure[1024];
static bool owns_python;
/* The state of the thread that started Python. The interpreter needs it for good. */
static void *first_thread;
static pthread_key_t thread_key;
static __thread bool is_forking;

static bool is_running(void) { return dispatch && Py_IsInitialized(); }

static void fail_to_start(const char *cause) {
    snprintf(start_failure, sizeof start_failure,
             "AscendCL cannot start the Python %s: %s. If that environment has moved or changed, "
             "write the toolkit again with npu-bridge toolkit.", PYTHON_EXECUTABLE, cause);
    fprintf(stderr, "%s\n", start_failure);
}

/* Threads. Python would drop a foreign thread's state, and with it the thread's context, after each
 * call. So each thread holds on to its state until it ends. */

static void attach_thread(void) {
    if (PyGILState_GetThisThreadState()) return;
    PyGILState_Ensure();
    pthread_setspecific(thread_key, PyEval_SaveThread());
    dispatch("begin_thread", NULL);
}

static void detach_thread(void *state) {
    if (!is_running()) return;
    dispatch("end_thread", NULL);
    if (state == first_thread) return;
    /* The C library clears a thread's keys one by one, so Python may have lost track of the state. */
    if (PyGILState_GetThisThreadState() == state) {
        PyEval_RestoreThread(state);
        PyGILState_Release(PY_GIL_UNLOCKED);
    } else {
        int gil = PyGILState_Ensure();
        PyThreadState_Clear(state);
        PyGILState_Release(gil);
        PyThreadState_Delete(state);
    }
}

/* Forks. Python prepares for its own, and makes them with the GIL held. */

static void before_fork(void) {
    is_forking = is_running() && !PyGILState_Check();
    if (!is_forking) return;
    attach_thread();
    PyGILState_Ensure();
    PyOS_BeforeFork();
}

static void after_fork_in_parent(void) {
    if (!is_forking) return;
    PyOS_AfterFork_Parent();
    PyGILState_Release(PY_GIL_UNLOCKED);
}

static void after_fork_in_child(void) {
    if (!is_forking) return;
    PyOS_AfterFork_Child();
    PyGILState_Release(PY_GIL_UNLOCKED);
}

/* The exit. Python is never finalized, since the program's destructors and threads may call on. */

__attribute__((destructor)) static void end_program(void) {
    if (owns_python && is_running()) dispatch("end_program", NULL);
}

/* Handlers run last first, so this puts the end before the destructors of what is loaded by now. */
static void watch_exit(void) { atexit(end_program); }

/* The start. */

static bool find_python(void) {
    void *library = RTLD_DEFAULT;
    if (!dlsym(library, "Py_IsInitialized")) {
        if (!(library = dlopen(LIBPYTHON, RTLD_NOW | RTLD_GLOBAL))) return false;
    }
#define FIND(result, name, parameters)                           \
    if (!(*(void **)&name = dlsym(library, #name))) return false;
    PYTHON_FUNCTIONS(FIND)
    return true;
}

static void connect_python(void) {
    int gil = PyGILState_Ensure();
    void *names = Py_BuildValue("{sysKsK}", "parent", PACKAGE_PARENT, "dispatch",
                                (unsigned long long)&dispatch, "watch_exit",
                                (unsigned long long)watch_exit);
    Py_DecRef(PyRun_String(BOOT, PY_FILE_INPUT, names, names));
    Py_DecRef(names);
    PyErr_Clear();
    PyGILState_Release(gil);
    if (!dispatch) fail_to_start("it cannot import npu_bridge");
}

static void start_own_python(void) {
    /* Threads that start meanwhile inherit the mask, and so take none of the program's signals. */
    sigset_t all, mask;
    struct sigaction on_interrupt;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    sigaction(SIGINT, NULL, &on_interrupt);

    /* This leaves the locale alone, and ignores PYTHONHOME and PYTHONPATH. */
    PreConfig config;
    PyPreConfig_InitIsolatedConfig(&config);
    config.isolated = 0; /* The user's own site-packages count. */
    config.utf8_mode = 1;
    Py_PreInitialize(&config);
    Py_SetProgramName(Py_DecodeLocale(PYTHON_EXECUTABLE, NULL));
    Py_InitializeEx(0);
    owns_python = true;
    pthread_setspecific(thread_key, first_thread = PyEval_SaveThread());
    connect_python();
    if (dispatch) dispatch("begin_thread", NULL);
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

    sigaction(SIGINT, &on_interrupt, NULL);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

static void start(void) {
    pthread_key_create(&thread_key, detach_thread);
    if (!find_python()) fail_to_start(dlerror());
    else if (Py_IsInitialized()) connect_python();
    else if (access(PYTHON_EXECUTABLE, F_OK)) fail_to_start("it is gone");
    else start_own_python();
}

static int64_t forward(const char *name, Slot *slots) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int cancel_state; /* A thread that is cancelled inside Python would leave it locked. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    pthread_once(&once, start);
    if (is_running()) {
        attach_thread();
        dispatch(name, slots);
    }
    pthread_setcancelstate(cancel_state, NULL);
    /* Programs end their loop of this call by cancelling its thread. */
    if (!strcmp(name, "aclrtProcessReport")) pthread_testcancel();
    return slots[0].integer;
}
