"""Has the kernel keep a command from changing any file that was there before it.

`runner` uses the first of two guards that the machine allows. `overlay` lets the command write
anywhere, into a layer that is thrown away. It takes a mount namespace, which an ordinary container
forbids. There, `working_copy` runs the command in a copy of its folder, and `landlock` bars other
writes. Both answer some of the command's system calls themselves, through `seccomp`.
"""
