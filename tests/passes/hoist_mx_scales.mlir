// RUN: tpu-opt --tpu-hoist-mx-scales=when=safe --tpu-hoist-mx-scales=when=safe --cse %s 2>%t | FileCheck %s
// RUN: FileCheck %s --check-prefix=REMARK <%t
// RUN: tpu-opt --tpu-hoist-mx-scales="when=safe lhs-codes=100:150 rhs-codes=100:150" %s | FileCheck %s --check-prefix=DECLARED

!x = vector<8x32xf32>
!codes = vector<32x128xf4E2M1FN>
!w = vector<32x128xf32>
!scales = vector<1x128xf8E8M0FNU>
!powers = vector<1x128xf32>
!y = vector<8x128xf32>

// CHECK-LABEL: @two_blocks_share_a_guard
// CHECK: scf.if
// CHECK:   %[[SUM:.*]] = tpu.matmul
// CHECK:   arith.mulf %[[SUM]], {{.*}} : vector<8x128xf32>
// CHECK:   tpu.matmul
// CHECK: } else {
// CHECK-NOT: scf.if
// CHECK:   arith.mulf {{.*}} : vector<32x128xf32>
// CHECK-COUNT-2: tpu.matmul
// CHECK-NOT: tpu.matmul
// DECLARED-LABEL: @two_blocks_share_a_guard
// DECLARED-NOT: scf.if
// DECLARED: cf.assert {{.*}}exponent fields of the left operand are declared to be from 100 to 150
// DECLARED: cf.assert {{.*}}scale codes of the right operand
// DECLARED-NOT: scf.if
// REMARK-COUNT-2: remark: scales hoisted: a guard falls back
func.func @two_blocks_share_a_guard(%x: !x, %first: !codes, %second: !codes, %scales: !scales) -> !y {
  %zero = arith.constant dense<0.0> : !y
  %powers = arith.extf %scales : !scales to !powers
  %spread = vector.broadcast %powers : !powers to !w
  %e0 = arith.extf %first : !codes to !w
  %w0 = arith.mulf %e0, %spread : !w
  %y0 = tpu.matmul %x, %w0, %zero : !x, !w, !y -> !y
  %e1 = arith.extf %second : !codes to !w
  %w1 = arith.mulf %spread, %e1 : !w
  %y1 = tpu.matmul %x, %w1, %zero : !x, !w, !y -> !y
  %y = arith.addf %y0, %y1 : !y
  return %y : !y
}

// CHECK-LABEL: @a_running_sum_stays
// CHECK: %[[W:.*]] = arith.mulf
// CHECK-NEXT: tpu.matmul %arg0, %[[W]], %arg3
// REMARK: remark: scales not hoisted: its accumulator is not an f32 zero
// REMARK: remark: scales not hoisted: it is what a guard falls back to
func.func @a_running_sum_stays(%x: !x, %codes: !codes, %powers: !powers, %sum: !y) -> !y {
  %spread = vector.broadcast %powers : !powers to !w
  %elements = arith.extf %codes : !codes to !w
  %w = arith.mulf %elements, %spread : !w
  %y = tpu.matmul %x, %w, %sum : !x, !w, !y -> !y
  return %y : !y
}
