// RUN: tpu-opt --tpu-legalize --tpu-legalize %s | FileCheck %s --check-prefixes=CHECK,V5E
// RUN: tpu-opt --tpu-legalize=device=v6e %s | FileCheck %s --check-prefixes=CHECK,V6E

!bf16 = vector<16x128xbf16>
!f32 = vector<16x128xf32>
!square = vector<128x128xf32>

// CHECK-LABEL: @bf16_add
// V5E: arith.extf {{.*}}tpu.cause = "compat"
// V5E-NEXT: arith.addf {{.*}} : vector<16x128xf32>
// V5E-NEXT: arith.truncf {{.*}}tpu.cause = "compat"
// V6E-NEXT: arith.addf {{.*}} : vector<16x128xbf16>
func.func @bf16_add(%x: !bf16) -> !bf16 attributes {tpu.signature = () -> ()} {
  %sum = arith.addf %x, %x : !bf16
  return %sum : !bf16
}

// CHECK-LABEL: @int4_to_bf16
// V5E-NEXT: arith.extsi {{.*}} to vector<16x128xi32>
// V5E-NEXT: arith.sitofp {{.*}} to vector<16x128xf32>
// V5E-NEXT: arith.truncf
// V6E-NEXT: arith.sitofp {{.*}}xi4> to vector<16x128xbf16>
func.func @int4_to_bf16(%x: vector<16x128xi4>) -> !bf16 attributes {tpu.signature = () -> ()} {
  %cast = arith.sitofp %x : vector<16x128xi4> to !bf16
  return %cast : !bf16
}

// CHECK-LABEL: @f32_to_int8_saturates
// CHECK: dense<-1.280000e+02>
// CHECK: dense<1.270000e+02>
// CHECK: arith.fptosi {{.*}} to vector<16x128xi32>
// CHECK-NEXT: arith.trunci
func.func @f32_to_int8_saturates(%x: !f32) -> vector<16x128xi8> attributes {tpu.signature = () -> ()} {
  %cast = arith.fptosi %x : !f32 to vector<16x128xi8>
  return %cast : vector<16x128xi8>
}

// CHECK-LABEL: @highest_precision
// CHECK-COUNT-6: tpu.matmul
// CHECK-NOT: tpu.matmul
func.func @highest_precision(%x: !f32, %w: !square) -> !f32 attributes {tpu.signature = () -> ()} {
  %y = tpu.matmul %x, %w, %x {precision = #tpu.contract_precision<fp32>} : !f32, !square, !f32 -> !f32
  return %y : !f32
}
