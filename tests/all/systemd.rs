//! The unit file, as systemd's own analyser sees it.

use std::process::Command;

use crate::support::Output;

const UNIT: &str = include_str!("../../systemd/offboard.service");

fn analyse(unit: &str, args: &[&str]) -> Output {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("offboard.service");
    // The analyser wants the program to exist.
    std::fs::write(&path, unit.replace("/usr/bin/offboard", &format!("\"{}\"", env!("CARGO_BIN_EXE_offboard"))))
        .unwrap();
    Output::of(Command::new("systemd-analyze").args(args).arg(path))
}

#[test]
fn the_unit_verifies_and_a_misspelt_one_would_not() {
    let verify = ["verify", "--recursive-errors=no", "--man=no"];
    analyse(UNIT, &verify).ok();
    analyse(&UNIT.replace("ProtectHome", "ProtectHone"), &verify).exits(1).says("ProtectHone");
}

#[test]
fn the_units_exposure_is_2_or_less() {
    analyse(UNIT, &["security", "--offline=true", "--threshold=20"]).ok();
}
