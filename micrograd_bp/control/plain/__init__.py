"""What rewritten code calls. On plain conditions and short loops, each does what Python does."""
