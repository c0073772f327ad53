//! Files with `// RUN:` lines.

use std::path::Path;

use libtest_mimic::{Completion, Failed, Trial};

use crate::{HETC, TestFile, command, repository, succeed, unavailable};

/// Holds `FileCheck`, `not` and `split-file`.
const LLVM_TOOLS: &str = concat!(env!("MLIR_SYS_220_PREFIX"), "/bin");

const PRELUDE: &str = r#"
set -Eeuo pipefail
exec 2>&1
trap 'echo "failed: $running"' ERR
exits() {
    local status=0
    "${@:2}" || status=$?
    ((status == $1)) || { echo "exit status $status, expected $1" >&2; return 1; }
}
"#;

/// `None` for a `.het` file without such lines, which is a program or is imported by one.
pub fn trial(file: &TestFile) -> Option<Trial> {
    let commands = commands(&file.text);
    let file = file.clone();
    (!commands.is_empty() || !file.name.ends_with(".het"))
        .then(|| Trial::ignorable_test(file.name.clone(), move || run_if_able(&file, &commands)))
}

/// `// NEEDS: VARIABLE` stands for a tool that `./dev test` installs, and names in the environment.
fn run_if_able(file: &TestFile, commands: &[String]) -> Result<Completion, Failed> {
    let mut needed = file.text.lines().filter_map(|line| Some(line.strip_prefix("// NEEDS:")?.trim()));
    match needed.find(|variable| std::env::var_os(variable).is_none()) {
        Some(variable) => unavailable(&format!("set {variable}, or use ./dev test")),
        None => run(file, commands).map(|()| Completion::Completed),
    }
}

/// A line that ends in a backslash goes on in the next.
fn commands(text: &str) -> Vec<String> {
    let lines: Vec<_> = text.lines().filter_map(|line| Some(line.split_once("// RUN:")?.1.trim())).collect();
    lines.join("\n").replace("\\\n", " ").lines().map(String::from).collect()
}

fn run(file: &TestFile, commands: &[String]) -> Result<(), Failed> {
    if commands.is_empty() {
        return Err("the file has no `// RUN:` line".into());
    }
    let folder = file.path.parent().ok_or("no folder")?;
    let name = file.path.file_name().ok_or("no name")?.to_string_lossy();
    let scratch = tempfile::tempdir()?;
    let hetc_folder = Path::new(HETC).parent().ok_or("no folder")?;

    let mut script = PRELUDE.to_owned();
    for line in commands {
        let variables = [("%s", "SOURCE"), ("%S", "FOLDER"), ("%t", "SCRATCH"), ("%r", "REPOSITORY")];
        let expanded =
            variables.iter().fold(line.clone(), |line, (short, name)| line.replace(short, &format!("\"${name}\"")));
        script += &format!("running={}\n{expanded}\n", shlex::try_quote(line)?);
    }
    let printed = succeed(
        command("bash", scratch.path())
            .args(["-c", &script])
            .current_dir(folder)
            .envs(file.driver_settings())
            .env("PATH", format!("{}:{LLVM_TOOLS}:{}", hetc_folder.display(), std::env::var("PATH")?))
            .env("SOURCE", &*name)
            .env("FOLDER", folder)
            .env("SCRATCH", scratch.path())
            .env("REPOSITORY", repository()),
    )?;

    if !printed.is_empty() || folder.join(format!("{name}.snap")).exists() {
        insta::with_settings!({
            snapshot_path => folder,
            prepend_module_to_snapshot => false,
            omit_expression => true,
        }, { insta::assert_snapshot!(&*name, printed) });
    }
    Ok(())
}
