//! The ranks are tested through `hetc graph`, in lit-tests/graph. For this test, cargo builds their executable first.

use std::process::Command;

#[test]
fn words_from_another_version_are_refused() {
    let output = Command::new(env!("CARGO_BIN_EXE_hetc-graph-mpi")).args(["hetc-graph-0", "{}"]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("run `mpirun hetc graph"));
}
