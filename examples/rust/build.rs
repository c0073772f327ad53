fn main() -> Result<(), hetc_build::Error> {
    hetc_build::compile("../heat.het")
}
