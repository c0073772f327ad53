//! `specialise`: gives each entry point a copy in which the sizes of `--size` are constants.
//!
//! The copy stands just before the original, and later passes treat it as one more entry point. Its [`GUARD`] says
//! which arguments it is for; the original takes all other calls.

use hetc_abi::{Element, Scalar, Signature, Size};
use hetc_dialects::plan::GUARD;
use hetc_dialects::{Attr, Builder, Kind, Mapping, Module, Op};

use crate::{Options, Outcome, marks};

/// An argument's word that has a name: the size of an axis, or an integer.
pub struct NamedSize<'a> {
    pub name: &'a str,
    pub scalar: Scalar,
    word: usize,
}

pub fn run(module: Module, options: &Options) -> Outcome {
    let functions = module.items(Kind::Func);
    for entry in functions.iter().filter(|function| !function.has(GUARD)) {
        let (Some(signature), symbol) = (entry.signature(), entry.symbol() + ".sized") else { continue };
        let words = entry.block(0).arguments();
        let known: Vec<_> = named_sizes(&signature)
            .into_iter()
            .filter(|size| words.get(size.word).is_some_and(|word| word.ty().is_integer()))
            .filter_map(|size| Some((size.word, *options.sizes.get(size.name)?)))
            .collect();
        if !known.is_empty() && functions.iter().all(|function| function.symbol() != symbol) {
            let copy = Builder::before(*entry).clone_op(*entry, &mut Mapping::default());
            copy.set_attr("sym_name", Attr::string(&symbol));
            substitute(copy, &known);
        }
    }
    Ok(())
}

/// What `--size` can name. A size that several axes share comes once for each.
pub fn named_sizes(signature: &Signature) -> Vec<NamedSize<'_>> {
    let (mut found, mut word) = (Vec::new(), 0);
    for parameter in &signature.parameters {
        if let Element::Scalar(scalar) = parameter.element
            && parameter.is_by_value()
            && scalar.is_integer()
        {
            found.push(NamedSize { name: &parameter.name, scalar, word });
        }
        for (word, size) in (word + 1..).zip(&parameter.sizes) {
            if let Size::Name(name) = size {
                found.push(NamedSize { name, scalar: Scalar::I64, word });
            }
        }
        word += 1 + parameter.sizes.len();
    }
    found
}

fn substitute(copy: Op, known: &[(usize, i64)]) {
    let b = Builder::at_start(copy.block(0));
    for &(word, value) in known {
        let argument = copy.block(0).argument(word);
        let constant = b.int(argument.ty(), value);
        let sizes = argument.users().into_iter().filter(|user| user.kind() == Kind::Size);
        sizes.for_each(|size| size.result(0).replace_uses(constant));
        argument.replace_uses(constant);
    }
    copy.set_attr(GUARD, Attr::i64s(&known.iter().flat_map(|&(word, value)| [word as i64, value]).collect::<Vec<_>>()));
    // Verdicts, and the promises about them, are of the program for all sizes.
    copy.descendants().into_iter().for_each(|op| op.remove_attr(marks::SOURCE_LOOP));
}
