// The aliases that these tests share. Each puts this file before its own text.
!t = tensor<2xf32>
!a = !mpmd.mesh_tensor<"a", tensor<2xf32>>
!b = !mpmd.mesh_tensor<"b", tensor<2xf32>>
!c = !mpmd.mesh_tensor<"c", tensor<2xf32>>
#abc = #mpmd.topology<<"a": <["x"=2]>>, <"b": <["y"=2]>>, <"c": <["z"=2]>>>
