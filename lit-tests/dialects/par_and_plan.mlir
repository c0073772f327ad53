// The operations of `par` and `plan` read back as they are written here.
// RUN: hetc opt %s | diff <(grep -v '^//' %s) -
module {
  func.func @memory(%arg0: !par.buffer, %arg1: i64, %arg2: f32) {
    %0 = par.size %arg1
    %1 = par.trips %arg1 to %0 step %arg1 {inclusive}
    %2 = par.saturate %arg2 {is_unsigned} : f32 to i32
    %3 = par.alloc "a"[%0, %1] x 4
    %4 = par.table "t" = [1, 2, 3, 4]
    %5 = par.load %arg0[%arg1] in[%0] {aligned} : vector<4xf32>
    par.store %2 to %3[%arg1, %arg1] in[%0, %1] : i32
    %6 = par.atomic "umax" %2 to %arg0[] in[] : i32
    %7 = par.cas %2, %6 to %arg0[] in[] : i32
    par.swap %arg0, %3[%0] : f32
    par.move %3 to %arg0
    return
  }
  func.func @loops(%arg0: i64, %arg1: f32, %arg2: i1, %arg3: i32) {
    %0:2 = par.for [%arg0] reduce ["max", "follow"] from(%arg0, %arg1 : i64, f32) -> (i64, f32) {
    ^bb0(%arg4: i64, %arg5: i64, %arg6: f32):
      par.check %arg2 else ["at ", ""](%arg4 : i64) as [ui64]
      par.yield %arg5, %arg6 : i64, f32
    }
    par.kernel [%arg0, %arg0, %arg0, %arg0, %arg0, %arg0] {
    ^bb0(%arg4: i64, %arg5: i64, %arg6: i64, %arg7: i64, %arg8: i64, %arg9: i64):
      %1 = par.shuffle %arg3 from %arg3
      par.print ["done"] as []
      par.yield
    }
    return
  }
  plan.task @task {
  ^bb0(%arg0: !par.buffer):
    plan.end
  }
  func.func @host(%arg0: !par.buffer, %arg1: i64) {
    plan.upload %arg0 to "update"
    plan.launch @task(%arg0 : !par.buffer)
    %0 = plan.is_away %arg0
    plan.await_checks
    plan.download %arg0 to "read"
    %1 = plan.processors
    plan.dispatch %1 groups of @kernel(%arg0 : !par.buffer)
    plan.fork %1 chunks of @worker()
    plan.free %arg0
    return
  }
  func.func @portable(%arg0: i64) {
    %0 = plan.failed
    %1 = plan.has_warps
    plan.report ["at ", ""](%arg0 : i64) as [i64]
    plan.leave if %0
    return
  }
  func.func @matrices(%arg0: !par.buffer, %arg1: i64) {
    %0 = plan.has_matrices "f16"
    %1 = plan.new_sums 64 by 64 {across = 2 : i64}
    plan.add_product of %arg0 to %1 {along_depth = array<i1: true, false>, depth = 32 : i64, pitches = array<i64: 80, 144>, starts = array<i64: 0, 5120>}
    plan.store_sums %1 from %arg1 in %arg0 {pitch = 272 : i64, rows = 32 : i64}
    return
  }
}
