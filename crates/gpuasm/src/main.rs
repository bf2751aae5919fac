//! The gpuasm program.

fn main() -> std::process::ExitCode {
    gpuasm::cli::main(std::env::args_os()).into()
}
