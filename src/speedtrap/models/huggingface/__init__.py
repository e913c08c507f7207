"""What `accelerate` changes through transformers' own interfaces: attention, experts and the loss.

Models may share a config, which is where transformers keeps the first two. So each of our functions
runs only in a module that `accelerate` has marked, and otherwise calls the one that it replaced.
"""

PREFIX = "speedtrap_"
"""With the name of the function that it replaces, the name that ours is registered under."""
MARK = "speedtrap_function"
"""The attribute of such a module. It holds our function, so unpickling the module registers it."""
