"""What the ops on two broadcast operands share. It is no op itself."""
