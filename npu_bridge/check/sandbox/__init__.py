"""Has the kernel keep a command from changing any file that was there before it.

There are two guards. `overlay` lets the command write anywhere, into a layer that is thrown away.
It needs a mount namespace, which an ordinary container forbids. There, `working_copy` runs the
command in a copy of its folder, and `landlock` bars other writes. Both guards handle some of the
command's system calls themselves, through `seccomp`.
"""
