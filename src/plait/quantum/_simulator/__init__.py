"""The state-vector simulator: primitives on amplitudes, and their native code.

| module      | holds                                                              |
|-------------|--------------------------------------------------------------------|
| `rows`      | the table of gates that the simulator reads, run on NumPy          |
| `evolve`    | the primitives that apply such a table, and their derivatives      |
| `routines`  | calls of generated code, from programs and from Python             |
| `stepwise`  | the same as plain plait code, for other back ends                  |
| `doubling`  | a table that also carries tangents, for higher derivatives         |
| `schedule`  | generated code that fuses gates and sorts them into stages         |
| `engine`    | generated code that takes blocks of the state through those stages |
| `kernels`   | generated code for one gate on one block                           |
| `planes`    | complex vectors with their real and imaginary parts apart          |
| `sinusoids` | the primitive that turns angles into entries                       |
| `pauli`     | the primitives and generated code for sums of Pauli words          |
"""
