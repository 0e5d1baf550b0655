use std::process::ExitCode;

fn main() -> ExitCode {
    offboard::commands::main()
}
