; The assembly of this shows a CPU's vectors, and whether it has fused products and float16.

declare <8 x double> @llvm.fmuladd.v8f64(<8 x double>, <8 x double>, <8 x double>)

define void @probe(ptr %reals, ptr %integers, ptr %narrow) "min-legal-vector-width"="512" {
  %x = load <8 x double>, ptr %reals
  %y = call <8 x double> @llvm.fmuladd.v8f64(<8 x double> %x, <8 x double> %x, <8 x double> %x)
  store <8 x double> %y, ptr %reals
  %n = load <8 x i64>, ptr %integers
  %twice = add <8 x i64> %n, %n
  store <8 x i64> %twice, ptr %integers
  %half = load half, ptr %narrow
  %widened = fpext half %half to float
  store float %widened, ptr %narrow
  ret void
}
