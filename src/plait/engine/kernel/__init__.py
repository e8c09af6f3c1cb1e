"""The kernel language: typed instructions, with loops and branches, that primitives lower to.

Code is written as if for one scalar at a time. Inside `control.vector_loop` the same code runs in
several SIMD lanes at once. Values that depend on the lane then become vectors, and branches and
loops on them run under a mask.

| module | holds |
|---|---|
| `instructions`, `builder` | the instructions, and the functions and modules that collect them |
| `scalars`, `maths` | `Scalar` and `Complex` values, their arithmetic and elementary functions |
| `control`, `tasks` | branches, loops and checks; work for the thread pool |
| `access`, `runs` | loads and stores, in SIMD lanes too |
| `views`, `memory` | strided arrays; allocating and copying them |
| `functions` | code that is generated once, and called wherever it is needed |
| `splitting`, `glue` | the passes that keep LLVM's time linear |
| `target` | what code needs to know about the CPU |
"""
