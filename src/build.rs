//! Has the linker make a release smaller, and so quicker to start and lighter in memory.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

/// These fold functions that are the same, and pack the table of relocations.
const OPTIONS: [&str; 2] = ["-Wl,--icf=all", "-Wl,-z,pack-relative-relocs"];

fn main() {
    println!("cargo::rerun-if-changed=src/build.rs");
    if env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        for option in OPTIONS {
            if works(option).unwrap_or(false) {
                println!("cargo::rustc-link-arg-bins={option}");
            }
        }
    }
}

/// Only some linkers and C libraries know each option, so a small program is built with it and run.
fn works(option: &str) -> Option<bool> {
    let folder = PathBuf::from(env::var_os("OUT_DIR")?);
    let (source, program) = (folder.join("probe.rs"), folder.join("probe"));
    fs::write(&source, r#"fn main() { print!("{:?}", ["works"]) }"#).ok()?;
    let mut rustc = Command::new(env::var_os("RUSTC")?);
    rustc.arg(&source).arg("-o").arg(&program).arg("--target").arg(env::var_os("TARGET")?);
    rustc.args(env::var("CARGO_ENCODED_RUSTFLAGS").ok()?.split_terminator('\x1f'));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    let is_built = rustc.arg(format!("-Clink-arg={option}")).output().ok()?.status.success();
    Some(is_built && Command::new(program).output().ok()?.stdout == br#"["works"]"#)
}
