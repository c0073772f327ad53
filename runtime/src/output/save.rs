//! `--save`: one result to one file.

use std::path::PathBuf;
use std::str::FromStr;

use hetc_abi::{Array, Failure, Signature};

use super::npy::write_npy;
use super::png::{may_be_picture, write_png};
use super::{Files, result_names};

/// `[NAME=]FILE`.
#[derive(Clone, Debug)]
pub struct Save {
    name: Option<String>,
    pub path: PathBuf,
    is_picture: bool,
}

impl FromStr for Save {
    type Err = &'static str;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        let named = word.split_once('=').filter(|(name, _)| !name.contains('/'));
        let path = PathBuf::from(named.map_or(word, |(_, path)| path));
        let has_ending = |ending| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending));
        if !has_ending("png") && !has_ending("npy") {
            return Err("the file's name must end in .png or .npy");
        }
        Ok(Self { name: named.map(|(name, _)| name.into()), is_picture: has_ending("png"), path })
    }
}

impl Save {
    /// Which result it saves. It refuses one that the file cannot hold, as far as that is known before the call.
    pub fn position(&self, signature: &Signature) -> Result<usize, Failure> {
        let refuse = |problem| Failure::BadInput(format!("cannot save {}: {problem}", self.path.display()));
        let names = result_names(signature);
        let listed = names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
        let position = match &self.name {
            _ if names.is_empty() => Err(format!("`{}` has no result", signature.name)),
            Some(name) => (names.iter().position(|own| own == name))
                .ok_or_else(|| format!("there is no result `{name}`; the entry point has {listed}")),
            None if names.len() == 1 => Ok(0),
            None => Err(format!("there are several results: choose one of {listed} with --save NAME=FILE")),
        };
        let position = position.map_err(refuse)?;
        let results = signature.results.iter().map(|result| (&result.element, result.rank));
        let mutable = signature.parameters.iter().filter(|it| it.mutable).map(|it| (&it.element, it.sizes.len()));
        match results.chain(mutable).nth(position) {
            Some((element, rank)) if self.is_picture && !may_be_picture(element, rank) => Err(refuse(format!(
                "a picture is `u8` or `u16` of rank 2 or 3, and `{}` is `{}` of rank {rank}",
                names[position],
                element.name()
            ))),
            _ => Ok(position),
        }
    }

    pub(crate) fn add_to(&self, files: &mut Files, signature: &Signature, results: &[Array]) -> Result<(), Failure> {
        let (array, write) = (&results[self.position(signature)?], if self.is_picture { write_png } else { write_npy });
        files.add(&self.path, |out| write(out, array))
    }
}
