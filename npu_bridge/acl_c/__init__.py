"""AscendCL for C and C++: headers and libraries that forward to `npu_bridge.acl`.

It is a package of its own so that the launcher can import `build` without NumPy.
"""
