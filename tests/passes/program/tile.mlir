// RUN: tpu-opt %s -program-expand -program-fuse=device=v6e -program-tile | FileCheck %s

// A large dot gets several kernels, for the runtime to time. Equal fusions share theirs.
// CHECK: program.launch [@kernel0, @kernel1{{.*}}](%arg0, %arg1) {{.*}}program.flops = 137438953472 : i64, program.kind = "matmul", program.name = "dot"
// CHECK: program.launch [@kernel0, @kernel1{{.*}}](%arg1, %arg0)
// CHECK: module @kernel0
// CHECK: tpu.launch @kernel
// CHECK: tpu.generated
// CHECK: tpu.matmul
func.func @main(%x: tensor<4096x4096xbf16>, %y: tensor<4096x4096xbf16>) -> (tensor<4096x4096xbf16>, tensor<4096x4096xbf16>) {
  %0 = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0] : (tensor<4096x4096xbf16>, tensor<4096x4096xbf16>) -> tensor<4096x4096xbf16>
  %1 = stablehlo.dot_general %y, %x, contracting_dims = [1] x [0] : (tensor<4096x4096xbf16>, tensor<4096x4096xbf16>) -> tensor<4096x4096xbf16>
  return %0, %1 : tensor<4096x4096xbf16>, tensor<4096x4096xbf16>
}
