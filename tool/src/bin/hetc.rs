fn main() -> std::process::ExitCode {
    hetc::main()
}
