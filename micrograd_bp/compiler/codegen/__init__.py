"""From the IR to LLVM text."""
