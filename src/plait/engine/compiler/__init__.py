"""From a program to LLVM: simplify, fuse, lower."""
