// RUN: split-file %s %t
// RUN: cat %S/prelude.inc %t/copy | tpu-opt -mpmd-copy-topology-from-main 2>&1 | FileCheck %t/copy
// RUN: cat %S/prelude.inc %t/missing | not tpu-opt -mpmd-copy-topology-from-main 2>&1 | FileCheck %t/missing
// RUN: cat %S/prelude.inc %t/recursive | not tpu-opt -mpmd-copy-topology-from-main 2>&1 | FileCheck %t/recursive
// RUN: cat %S/prelude.inc %t/generate | tpu-opt -mpmd-generate-sdy-meshes-from-topology 2>&1 | FileCheck %t/generate

//--- copy
func.func @main(%x: !t) -> !t attributes {topology = #abc} {
  %0 = mpmd.call @step(%x) : (!t) -> !t
  return %0 : !t
}
// CHECK: func.func private @step({{.*}} attributes {topology =
func.func @step(%x: !t) -> !t { return %x : !t }

//--- missing
// CHECK: @main has no topology
func.func @main() { return }

//--- recursive
// CHECK: @main calls itself
func.func @main() attributes {topology = #abc} {
  mpmd.call @main() : () -> ()
  return
}

//--- generate
// CHECK: sdy.mesh @b = <["y"=2]>
// CHECK-NOT: @all
// CHECK: #sdy.sharding<@b, [{"y"}]>
sdy.mesh @all = <["y"=6]>
func.func @main(%x: !t {sdy.sharding = #sdy.sharding<@all, [{"y"}]>}) attributes {topology = #abc} { return }
