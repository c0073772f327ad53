# Works in the scratch folder, on a program that gives the constant in the file that it imports.
cd "$SCRATCH"
echo 'import "value.het"; pub fn main() -> i64 { return value::V; }' >main.het
set_value() { echo "const V = $1;" >value.het; }
set_value 1

# gives VALUE [FLAG]...
gives() {
    [[ $("$hetc" run main.het --device cpu --format json "${@:2}") == "{\"return\":$1}" ]]
}
hetc=$(command -v hetc)

# With no linker in reach, only a cached program can run.
cached() { PATH=/nonexistent gives "$@" 2>/dev/null; }
not_cached() { ! cached "$@"; }
entries() { find "$HETC_CACHE_DIR" -name '*.hetc1' | wc -l; }
