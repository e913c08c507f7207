"""What all of the library's ops share. Nothing here names an op.

A call goes one way: arguments, their signature, a launch that is prepared once for it, launch.
"""
