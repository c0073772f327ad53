//! The entry points that find and take in changed border values. They are compiled with the app, so they run on its
//! device, with its types and its `combine`.

use hetc_abi::Signature;

use super::App;
use crate::{Result, cells};

pub const COUNT_CHANGES: &str = "hetc_graph_count_changes";
pub const LIST: &str = "hetc_graph_list";
pub const MARK: &str = "hetc_graph_mark";
pub const MERGE: &str = "hetc_graph_merge";
pub const REPLACE: &str = "hetc_graph_replace";

/// Text to append to the app's. `module` qualifies the type of its values, if that is an imported struct.
pub fn exchange_source(entries: &[Signature], module: Option<&str>) -> Result<String> {
    let app = App::new(entries)?;
    let same = |cell: &cells::Cell| {
        let field = if cell.name.is_empty() { String::new() } else { format!(".{}", cell.name) };
        let bits = if cell.scalar.is_float() { "to_bits" } else { "" };
        format!("    _same &= {bits}(_a{field}) == {bits}(_b{field});\n")
    };
    let mut source = include_str!("exchange.het.in").to_owned();
    if let Some(combine) = app.combine {
        let (before, check) = if combine.parameters.len() == 3 { (", _known[_place]", "false") } else { ("", "true") };
        source += &include_str!("merge.het.in").replace("$BEFORE", before).replace("$IS_IDEMPOTENT", check);
    }
    let value = module.map_or(String::new(), |module| format!("{module}::")) + app.value.name();
    let same: String = cells::of(app.value).iter().map(same).collect();
    Ok(source.replace("$VALUE", &value).replace("$SAME\n", &same))
}
