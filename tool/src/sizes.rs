//! The values of `--size`.

use std::collections::BTreeMap;

use hetc_abi::{MAX_ARRAY_SIZE, Signature};
use hetc_passes::named_sizes;
use indexmap::IndexSet;

use crate::error::{Error, Result};

pub type KnownSize = (String, i64);

pub fn parse(text: &str) -> Result<KnownSize, String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE, as in n=1024")?;
    let value = value.parse().ok().filter(|value| (0..=MAX_ARRAY_SIZE).contains(value));
    Ok((name.into(), value.ok_or(format!("a size is a whole number from 0 to {MAX_ARRAY_SIZE}"))?))
}

/// Refuses a name that no entry point has or that has two values, and a value that its parameter cannot hold.
pub fn check(sizes: &[KnownSize], entries: &[Signature]) -> Result<()> {
    let (offered, mut given): (Vec<_>, _) = (entries.iter().flat_map(named_sizes).collect(), BTreeMap::new());
    for (name, value) in sizes {
        let refuse = |why: String| Err(Error::usage(format!("--size {name}={value}: {why}")));
        let mut types = offered.iter().filter(|size| size.name == name).map(|size| size.scalar).peekable();
        if types.peek().is_none() {
            let names: IndexSet<_> = offered.iter().map(|size| format!("`{}`", size.name)).collect();
            let names = if names.is_empty() { "none".into() } else { Vec::from_iter(names).join(", ") };
            return refuse(format!(
                "no entry point has a size or an integer parameter called `{name}`; the program has {names}"
            ));
        }
        if let Some(scalar) = types.find(|it| i128::from(*value) >> (8 * it.bytes() - u64::from(it.is_signed())) != 0) {
            return refuse(format!("`{name}` is of type {}, which cannot hold this value", scalar.name()));
        }
        if let Some(other) = given.insert(name, value).filter(|other| *other != value) {
            return refuse(format!("`{name}` is also given as {other}"));
        }
    }
    Ok(())
}
