//! Runs the tests in `../nginx`, which are a workspace of their own because they need TLS.

use std::{path::Path, process::Command};

#[test]
#[ignore = "needs nginx: run it under .ci/nginx"]
fn the_client_holds_against_nginx() {
    let status = Command::new(env!("CARGO"))
        .args(["test", "--locked", "--target-dir"])
        .arg(Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("nginx"))
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/nginx"))
        .status();
    assert!(status.unwrap().success(), "a test against nginx failed; its output is above");
}
