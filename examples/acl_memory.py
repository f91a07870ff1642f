"""Memory through AscendCL: copy to the device and back, then see three mistakes caught.

python examples/acl_memory.py
"""

import numpy as np

import acl

ACL_MEM_MALLOC_HUGE_FIRST = 0
ACL_MEMCPY_HOST_TO_DEVICE = 1
ACL_MEMCPY_DEVICE_TO_HOST = 2


def check(ret):
    if ret != 0:
        raise RuntimeError(acl.get_recent_err_msg())


def read(on_device, count):
    values = np.empty(count, np.float32)
    ptr, size = acl.util.numpy_to_ptr(values), values.nbytes
    check(acl.rt.memcpy(ptr, size, on_device, size, ACL_MEMCPY_DEVICE_TO_HOST))
    return values


def explain(ret):
    print(acl.get_recent_err_msg() if ret else "That went unnoticed.")


def main():
    check(acl.init())
    check(acl.rt.set_device(0))

    values = np.arange(4, dtype=np.float32)
    on_host, size = acl.util.numpy_to_ptr(values), values.nbytes
    on_device, ret = acl.rt.malloc(size, ACL_MEM_MALLOC_HUGE_FIRST)
    check(ret)
    print("Fresh:", read(on_device, 4))

    check(acl.rt.memcpy(on_device, size, on_host, size, ACL_MEMCPY_HOST_TO_DEVICE))
    check(acl.rt.memset(on_device + 12, 4, 0, 4))  # A pointer is an int: add an offset to it.
    print("Copied, with the last one cleared:", read(on_device, 4))

    explain(acl.rt.memcpy(on_device + 4, size, on_host, size, ACL_MEMCPY_HOST_TO_DEVICE))
    explain(acl.rt.free_host(on_device))
    check(acl.rt.free(on_device))
    explain(acl.rt.memset(on_device, size, 0, size))

    check(acl.rt.reset_device(0))
    check(acl.finalize())


if __name__ == "__main__":
    main()
