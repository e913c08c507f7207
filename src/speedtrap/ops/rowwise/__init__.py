"""What the ops that normalise each row share. It is no op itself."""
