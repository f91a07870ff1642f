"""Contexts through AscendCL: each thread has a current one, and a stream belongs to one.

python examples/acl_context.py
"""

import threading

import acl


def check(ret):
    if ret != 0:
        raise RuntimeError(acl.get_recent_err_msg())


def worker(context, stream):
    print("A new thread has no context:", acl.rt.synchronize_stream(stream))
    check(acl.rt.set_context(context))
    print("Once it has set one:", acl.rt.synchronize_stream(stream))


def main():
    check(acl.init())
    check(acl.rt.set_device(0))
    default, ret = acl.rt.get_context()
    check(ret)

    context, ret = acl.rt.create_context(0)  # It becomes this thread's current context.
    check(ret)
    stream, ret = acl.rt.create_stream()
    check(ret)

    thread = threading.Thread(target=worker, args=(context, stream))
    thread.start()
    thread.join()

    check(acl.rt.set_context(default))
    print("A stream of another context:", acl.rt.synchronize_stream(stream))
    print("Destroying the default context:", acl.rt.destroy_context(default))

    check(acl.rt.set_context(context))
    check(acl.rt.destroy_stream(stream))
    check(acl.rt.destroy_context(context))
    check(acl.rt.reset_device(0))
    check(acl.finalize())


if __name__ == "__main__":
    main()
