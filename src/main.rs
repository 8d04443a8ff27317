//! The `agent` program.

fn main() -> std::process::ExitCode {
    agent::main()
}
