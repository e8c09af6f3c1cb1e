OPENQASM 3.0;
include "stdgates.inc";
input float[64] θ;
bit[2] m;
int switch_dummy;
qubit[3] q;
ry(θ) q[0];
h q[1];
cx q[1], q[2];
cx q[0], q[1];
h q[0];
m[0] = measure q[0];
m[1] = measure q[1];
if (m[1]) {
  x q[2];
}
switch_dummy = m;
switch (switch_dummy) {
  case 1, 3 {
    z q[2];
  }
  default {
    id q[2];
  }
}
for int _ in [0:2] {
  ry(θ/3) q[2];
}
delay[10.0ns] q[0];
while (m[0]) {
  h q[0];
  m[0] = measure q[0];
}
reset q[1];
