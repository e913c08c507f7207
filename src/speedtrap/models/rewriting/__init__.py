"""Fuses what a module's forward does across several of its layers.

The forward's own source is searched for the patterns of `models/rewrites/`. Before each match goes
a call of a helper, which looks at the actual layers and tensors and may decline. The original code
stays in place for that case, and all the rest of the forward is unchanged. So a rewrite needs to
know nothing about the module but those few lines, whichever package and version it is from.
"""
