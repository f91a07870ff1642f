"""Devices through AscendCL: start, choose a device, ask about it, and stop.

python examples/acl_device.py
"""

import acl

ACL_HBM_MEM = 1


def check(ret):
    if ret != 0:
        raise RuntimeError(acl.get_recent_err_msg())


def main():
    check(acl.init())
    count, ret = acl.rt.get_device_count()
    check(ret)
    print(f"{count} devices of the kind {acl.get_soc_name()}")

    last = count - 1
    check(acl.rt.set_device(last))
    check(acl.rt.set_device(last))  # One reset_device undoes both calls.
    device, ret = acl.rt.get_device()
    check(ret)
    free, total, ret = acl.rt.get_mem_info(ACL_HBM_MEM)
    check(ret)
    print(f"Device {device} has {free >> 20} of {total >> 20} MiB free")

    print("One device too far:", acl.rt.set_device(count))
    print(acl.get_recent_err_msg())

    check(acl.rt.reset_device(last))
    print("After the reset:", acl.rt.get_device()[1])
    check(acl.finalize())


if __name__ == "__main__":
    main()
