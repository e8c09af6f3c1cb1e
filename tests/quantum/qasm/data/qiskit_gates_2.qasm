OPENQASM 2.0;
include "qelib1.inc";
gate ccz q0,q1,q2 { h q2; ccx q0,q1,q2; h q2; }
gate cs q0,q1 { t q0; cx q0,q1; tdg q1; cx q0,q1; t q1; }
gate csdg q0,q1 { tdg q0; cx q0,q1; t q1; cx q0,q1; tdg q1; }
gate dcx q0,q1 { cx q0,q1; cx q1,q0; }
gate ecr q0,q1 { s q0; sx q1; cx q0,q1; x q0; }
gate iswap q0,q1 { s q0; s q1; h q0; cx q0,q1; cx q1,q0; h q1; }
gate r(param0,param1) q0 { u(param0,-(pi/2) + param1,(pi/2) - param1) q0; }
gate rcccx q0,q1,q2,q3 { h q3; t q3; cx q2,q3; tdg q3; h q3; cx q0,q3; t q3; cx q1,q3; tdg q3; cx q0,q3; t q3; cx q1,q3; tdg q3; h q3; t q3; cx q2,q3; tdg q3; h q3; }
gate ryy(param0) q0,q1 { sxdg q0; sxdg q1; cx q0,q1; rz(param0) q1; cx q0,q1; sx q0; sx q1; }
gate rzx(param0) q0,q1 { h q1; cx q0,q1; rz(param0) q1; cx q0,q1; h q1; }
gate xx_minus_yy(param0,param1) q0,q1 { rz(-param1) q1; sdg q0; sx q0; s q0; s q1; cx q0,q1; ry(0.5*param0) q0; ry((-0.5)*param0) q1; cx q0,q1; sdg q1; sdg q0; sxdg q0; s q0; rz(param1) q1; }
gate xx_plus_yy(param0,param1) q0,q1 { rz(param1) q0; sdg q1; sx q1; s q1; s q0; cx q1,q0; ry((-0.5)*param0) q1; ry((-0.5)*param0) q0; cx q1,q0; sdg q0; sdg q1; sxdg q1; s q1; rz(-param1) q0; }
gate mcx q0,q1,q2,q3 { h q3; p(pi/8) q0; p(pi/8) q1; p(pi/8) q2; p(pi/8) q3; cx q0,q1; p(-pi/8) q1; cx q0,q1; cx q1,q2; p(-pi/8) q2; cx q0,q2; p(pi/8) q2; cx q1,q2; p(-pi/8) q2; cx q0,q2; cx q2,q3; p(-pi/8) q3; cx q1,q3; p(pi/8) q3; cx q2,q3; p(-pi/8) q3; cx q0,q3; p(pi/8) q3; cx q2,q3; p(-pi/8) q3; cx q1,q3; p(pi/8) q3; cx q2,q3; p(-pi/8) q3; cx q0,q3; h q3; }
gate qft q0,q1,q2 { h q2; cp(pi/2) q2,q1; cp(pi/4) q2,q0; h q1; cp(pi/2) q1,q0; h q0; swap q0,q2; }
gate unitary q0 { u(1.1536005046826505,4.057894635109914,3.386270569141879) q0; }
qreg a[3];
qreg b[2];
creg meas[5];
u(0.822,-1.381,-2.754) a[0];
u(-2.901,1.88,2.477) a[1];
u(0.64,1.377,0.262) a[2];
u(2.61,1.895,-2.984) b[0];
u(2.144,-2.798,1.378) b[1];
c3sqrtx b[1],a[0],b[0],a[2];
ccx a[2],b[1],b[0];
ccz b[0],a[2],a[0];
ch b[1],b[0];
cp(-0.698) b[1],b[0];
crx(1.113) a[1],a[2];
cry(1.329) a[2],b[1];
crz(-0.085) a[1],a[0];
cs b[0],a[2];
csdg a[2],a[0];
cswap a[1],a[0],a[2];
csx a[2],a[1];
cu(-2.496,1.996,1.723,-1.564) a[1],b[0];
cu1(-0.983) b[1],a[1];
cu3(1.778,-1.616,-2.688) a[2],b[1];
cx a[1],b[1];
cy b[1],b[0];
cz a[1],b[0];
dcx a[2],a[1];
ecr a[2],b[1];
h a[2];
id b[1];
iswap b[1],a[2];
p(1.546) a[0];
r(1.715,-0.512) b[0];
rcccx b[1],b[0],a[2],a[1];
rccx a[0],a[1],b[1];
rx(2.182) b[1];
rxx(-2.107) a[1],b[0];
ry(1.934) b[1];
ryy(1.811) a[0],a[2];
rz(0.234) a[2];
rzx(-2.757) a[2],a[1];
rzz(1.315) a[0],a[2];
s a[1];
sdg b[0];
swap a[0],b[1];
sx b[1];
sxdg a[1];
t a[1];
tdg b[1];
u(1.858,0.363,-1.269) b[1];
u1(0.759) b[0];
u2(0.316,0.564) a[2];
u3(-0.561,2.46,-2.742) a[0];
x b[1];
xx_minus_yy(-2.528,0.916) a[0],a[1];
xx_plus_yy(2.189,-2.643) b[0],b[1];
y b[0];
z a[1];
mcx a[0],a[1],a[2],b[1];
barrier a[0],a[1],a[2],b[0],b[1];
qft b[1],a[0],a[2];
rx(pi/3) a[0];
unitary a[1];
barrier a[0],a[1],a[2],b[0],b[1];
measure a[0] -> meas[0];
measure a[1] -> meas[1];
measure a[2] -> meas[2];
measure b[0] -> meas[3];
measure b[1] -> meas[4];
