"""OpenQASM 2 and 3, in and out.

| module        | holds                                                   |
|---------------|---------------------------------------------------------|
| `reading`     | `from_qasm` and `from_qasm3`                            |
| `program`     | a program that has been read, and its rehearsal         |
| `plain`       | a short way for plain statements, and files of those    |
| `parsing`     | text to `openqasm3`'s syntax tree                       |
| `survey`      | the checks that need no run: statements, depth and size |
| `classical`   | classical types and casts                               |
| `operators`   | operators and built-in functions                        |
| `values`      | names and expressions                                   |
| `library`     | the gates of the standard include files                 |
| `calls`       | the operators that a gate statement stands for          |
| `control`     | branches, loops and subroutines                         |
| `interpreter` | the other statements                                    |
| `errors`      | errors that name a line, and the limits                 |
| `writing`     | `to_openqasm`                                           |
| `synthesis`   | any operator as the gates that OpenQASM has             |
"""
