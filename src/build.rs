//! The build script. Most of a start is spent on loading the program, so on Linux a release is
//! linked to make that cheap. Each option is tried first, and left out where it does not work.

use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

/// Written by `tests/bench/startup_functions.py`. A name that has gone stale costs only speed.
const STARTUP_FUNCTIONS: &str = include_str!("startup_functions.txt");

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src/build.rs");
    let is_wanted = variable("PROFILE") == "release" && variable("CARGO_FEATURE_CLI") == "1";
    if !is_wanted || !cfg!(target_os = "linux") || variable("TARGET") != variable("HOST") {
        return Ok(());
    }
    let folder = variable("OUT_DIR");
    let script = Path::new(&folder).join("startup.ld");
    fs::write(&script, linker_script())?;
    // The first makes the loader's list of addresses a hundredth of its size. It needs glibc 2.36.
    for option in ["-Wl,-z,pack-relative-relocs".into(), format!("-T{}", script.display())] {
        if works(&option, folder.as_ref())? {
            println!("cargo::rustc-link-arg-bins={option}");
        }
    }
    Ok(())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

/// Puts the functions that a start runs side by side. Scattered, they bring in most other pages.
fn linker_script() -> String {
    let place = |name| format!("*(.text.{name} .text.unlikely.{name})\n");
    let places: String = STARTUP_FUNCTIONS.lines().map(place).collect();
    format!("SECTIONS {{ .text.first : {{\n{places}}} }} INSERT BEFORE .text;\n")
}

/// Whether an empty program links with `option`, by the user's own linker, and then runs.
fn works(option: &str, folder: &Path) -> io::Result<bool> {
    let (source, program) = (folder.join("trial.rs"), folder.join("trial"));
    fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.arg(source).arg("-o").arg(&program).arg(format!("-Clink-arg={option}"));
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let succeeds = |mut command: Command| command.output().is_ok_and(|ran| ran.status.success());
    Ok(succeeds(rustc) && succeeds(Command::new(program)))
}
