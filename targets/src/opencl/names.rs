//! Names that stay close to the source's, but are legal in OpenCL C and unique.

use std::collections::{HashMap, HashSet};

use hetc_dialects::par::Access;
use hetc_dialects::{Op, Value};

/// No name that a [`Namer`] gives starts with this.
pub const HELPER_PREFIX: &str = "hetc_";
/// Only names at the top of a source start with this, so that no variable hides one.
const GLOBAL_PREFIX: &str = "het_";

/// Keywords, lower-case macros, and the built-ins that generated code calls. Hiding any other built-in is harmless.
const RESERVED: &str = "\
    alignas alignof asm auto break case complex const constant continue default defined do else enum extern false for \
    generic global goto i386 if imaginary inline kernel linux local main pipe private read_only read_write register \
    restrict return signed sizeof static struct switch true typedef typeof uniform union unix unsigned vec_step void \
    volatile while write_only barrier ceil clz fabs floor fma fmax fmin max min popcount sqrt trunc";
/// These are reserved with any count of lanes, and of columns after an `x`.
const FAMILIES: &str = "bool char uchar short ushort int uint long ulong ulonglong half float double quad vload vstore";
const RESERVED_PREFIXES: [&str; 10] =
    [HELPER_PREFIX, GLOBAL_PREFIX, "as_", "atom_", "atomic_", "get_", "cl_", "cles_", "CL_", "CLK_"];

/// The names of one function, or those at the top of a source.
#[derive(Default)]
pub struct Namer {
    taken: HashSet<String>,
    /// The last number that followed each stem.
    counts: HashMap<String, usize>,
}

impl Namer {
    /// `wish` may be any text. If nothing of it can be kept, `otherwise` serves.
    pub fn local(&mut self, wish: &str, otherwise: &str) -> String {
        let name = Some(identifier(wish)).filter(|name| !name.is_empty()).unwrap_or_else(|| otherwise.into());
        let starts_badly = name.starts_with(|first: char| first.is_ascii_digit())
            || RESERVED_PREFIXES.iter().any(|prefix| format!("{name}_").starts_with(prefix));
        self.unique(match () {
            () if starts_badly => format!("my_{name}"),
            () if is_reserved(&name) => format!("{name}_"),
            () => name,
        })
    }

    pub fn global(&mut self, wish: &str) -> String {
        self.unique(format!("{GLOBAL_PREFIX}{}", identifier(wish)))
    }

    pub fn temporary(&mut self) -> String {
        self.numbered("t")
    }

    fn unique(&mut self, name: String) -> String {
        if self.taken.insert(name.clone()) { name } else { self.numbered(&format!("{name}_")) }
    }

    fn numbered(&mut self, stem: &str) -> String {
        let count = self.counts.entry(stem.into()).or_default();
        loop {
            *count += 1;
            let name = format!("{stem}{count}");
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }
}

/// The source's loop variable that a value stands for, as the accesses that it indexes have noted.
pub fn counter_name(value: Value) -> Option<String> {
    let noted = |user: Op| {
        let names = user.attr("counters")?.as_strings();
        let indices = Access::of(user)?.address.indices;
        let axis = indices.iter().position(|index| *index == value)?;
        // Several axes may have become one.
        let own = if indices.len() == names.len() { &names[axis..=axis] } else { &names[..] };
        let fits = indices.len() == names.len() || indices.len() == 1;
        (fits && !own.iter().any(String::is_empty)).then(|| own.join("_"))
    };
    value.users().into_iter().find_map(noted)
}

/// The runs of letters and digits, joined by single underscores.
fn identifier(text: &str) -> String {
    let words = text.split(|character: char| !character.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

fn is_reserved(name: &str) -> bool {
    let family = name.trim_end_matches(|character: char| character.is_ascii_digit() || character == 'x');
    // Each compiler has macros and types of its own.
    let may_be_macro = name.len() > 1 && !name.contains(|character: char| character.is_ascii_lowercase());
    let is_listed = |list: &str, name| list.split(' ').any(|word| word == name);
    may_be_macro || name.ends_with("_t") || is_listed(RESERVED, name) || is_listed(FAMILIES, family)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_legal_and_unique() {
        let wishes =
            ["x", "x", "x_1", "t1", "float4x4", "kernel", "M_PI", "N", "__x", "as", "het_exp", "a.b", "é", "3d"];
        let mut namer = Namer::default();
        let mut names: Vec<_> = wishes.iter().map(|wish| namer.local(wish, "value")).collect();
        names.extend([namer.temporary(), namer.global("exp<f32>")]);
        let expected = "x x_1 x_1_1 t1 float4x4_ kernel_ M_PI_ N x_2 my_as my_het_exp a_b value my_3d t2 het_exp_f32";
        assert_eq!(names.join(" "), expected);
    }
}
