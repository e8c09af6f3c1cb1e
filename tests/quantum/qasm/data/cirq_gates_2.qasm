// Generated from Cirq v1.7.0

OPENQASM 2.0;
include "qelib1.inc";


// Qubits: [q(0), q(1), q(2)]
qreg q[3];
creg m_result[3];


h q[0];
h q[1];
h q[2];
rx(pi*0.3) q[0];
ry(pi*-0.4) q[1];
t q[2];

// Gate: CZ**0.5
u3(pi*0.5,0,pi*0.75) q[0];
u3(pi*0.5,0,pi*0.25) q[1];
sx q[0];
cx q[0],q[1];
rx(pi*0.25) q[0];
ry(pi*0.5) q[1];
cx q[1],q[0];
sxdg q[1];
s q[1];
cx q[0],q[1];
u3(pi*0.5,pi*0.5,pi*1.0) q[0];
u3(pi*0.5,pi*1.0,pi*1.0) q[1];

sx q[2];
sxdg q[0];

// Gate: ISWAP
cx q[0],q[2];
h q[0];
cx q[2],q[0];
s q[0];
cx q[2],q[0];
sdg q[0];
h q[0];
cx q[0],q[2];

// Gate: CCZ
h q[2];
ccx q[0],q[1],q[2];
h q[2];

u3(pi*0.2,pi*0.2,pi*0.1) q[1];
swap q[0],q[1];
cswap q[0],q[1],q[2];
sdg q[0];

// Gate: cirq.FSimGate(theta=0.3, phi=0.2)
ry(pi*-0.5) q[1];
ry(pi*-0.5) q[2];
rz(pi*0.0954929659) q[1];
rz(pi*0.0954929659) q[2];
u3(pi*0.5,0,pi*1.0) q[1];
u3(pi*0.5,pi*1.0,0) q[2];
sx q[1];
cx q[1],q[2];
rx(pi*0.4045070341) q[1];
ry(pi*0.5) q[2];
cx q[2],q[1];
sxdg q[2];
s q[2];
cx q[1],q[2];
u3(pi*0.5,pi*1.9045070341,pi*1.0) q[1];
u3(pi*0.5,pi*0.9045070341,0) q[2];
ry(pi*0.5) q[1];
ry(pi*0.5) q[2];
sx q[1];
sx q[2];
rz(pi*0.0954929659) q[1];
rz(pi*0.0954929659) q[2];
u3(pi*0.5,0,pi*1.0) q[1];
u3(pi*0.5,pi*1.0,0) q[2];
sx q[1];
cx q[1],q[2];
rx(pi*0.4045070341) q[1];
ry(pi*0.5) q[2];
cx q[2],q[1];
sxdg q[2];
s q[2];
cx q[1],q[2];
u3(pi*0.5,pi*1.9045070341,pi*1.0) q[1];
u3(pi*0.5,pi*0.9045070341,0) q[2];
sxdg q[1];
sxdg q[2];
u3(pi*0.5,0,pi*0.0435922764) q[1];
u3(pi*0.5,pi*1.0,pi*0.5435922764) q[2];
sx q[1];
cx q[1],q[2];
rx(pi*0.4681690114) q[1];
ry(pi*0.5) q[2];
cx q[2],q[1];
sxdg q[2];
s q[2];
cx q[1],q[2];
u3(pi*0.5,pi*0.924576735,pi*1.0) q[1];
u3(pi*0.5,pi*0.424576735,0) q[2];

// Gate: cirq.MeasurementGate(3, cirq.MeasurementKey(name='result'), ())
measure q[0] -> m_result[0];
measure q[1] -> m_result[1];
measure q[2] -> m_result[2];
