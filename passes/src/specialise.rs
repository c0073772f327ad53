//! `specialise`: gives each entry point a copy in which the sizes of `--size` are constants.
//!
//! The copy stands just before the original, and later passes treat it as one more entry point. Its [`GUARD`] says
//! which arguments it is for; the original takes all other calls.

use hetc_abi::{Element, MAX_ARRAY_SIZE, Scalar, Signature, Size, SizeOperator};
use hetc_dialects::plan::GUARD;
use hetc_dialects::{Attr, Builder, Kind, Mapping, Module, Op};

use crate::{Options, Outcome, marks};

/// An argument's word that has a name: the size of an axis, or an integer.
pub struct NamedSize<'a> {
    pub name: &'a str,
    pub scalar: Scalar,
    word: usize,
    /// The axis's size in terms of the name, if that is solved from it.
    formula: Option<&'a Size>,
}

impl NamedSize<'_> {
    /// What the word holds when the name has this value.
    fn word_for(&self, value: i64) -> Option<i64> {
        let Some(formula) = self.formula else { return Some(value) };
        evaluate(formula, value).filter(|size| (0..=MAX_ARRAY_SIZE).contains(size))
    }
}

pub fn run(module: Module, options: &Options) -> Outcome {
    let functions = module.items(Kind::Func);
    for entry in functions.iter().filter(|function| !function.has(GUARD)) {
        let (Some(signature), symbol) = (entry.signature(), entry.symbol() + ".sized") else { continue };
        let words = entry.block(0).arguments();
        let known: Vec<_> = named_sizes(&signature)
            .into_iter()
            .filter(|size| words.get(size.word).is_some_and(|word| word.ty().is_integer()))
            .filter_map(|size| Some((size.word, size.word_for(*options.sizes.get(size.name)?)?)))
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
    let (mut found, mut solved, mut word) = (Vec::new(), Vec::new(), 0);
    for parameter in &signature.parameters {
        if let Element::Scalar(scalar) = parameter.element
            && parameter.is_by_value()
            && scalar.is_integer()
        {
            found.push(NamedSize { name: &parameter.name, scalar, word, formula: None });
        }
        for (word, size) in (word + 1..).zip(&parameter.sizes) {
            if let Size::Name(name) = size {
                found.push(NamedSize { name, scalar: Scalar::I64, word, formula: None });
            } else if let Some(name) = only_name(size) {
                solved.push(NamedSize { name, scalar: Scalar::I64, word, formula: Some(size) });
            }
        }
        word += 1 + parameter.sizes.len();
    }
    solved.retain(|size| found.iter().all(|bare| bare.name != size.name));
    found.extend(solved);
    found
}

/// The name in a formula whose other operands are constants.
fn only_name(size: &Size) -> Option<&str> {
    match size {
        Size::Name(name) => Some(name),
        Size::Binary(_, left, right) => match (&**left, &**right) {
            (rest, Size::Constant(_)) | (Size::Constant(_), rest) => only_name(rest),
            _ => None,
        },
        _ => None,
    }
}

/// A formula that a name is solved from, at one value of that name.
fn evaluate(size: &Size, name: i64) -> Option<i64> {
    match size {
        Size::Constant(value) => Some(*value),
        Size::Name(_) => Some(name),
        Size::Binary(SizeOperator::Add, left, right) => evaluate(left, name)?.checked_add(evaluate(right, name)?),
        Size::Binary(SizeOperator::Subtract, left, right) => evaluate(left, name)?.checked_sub(evaluate(right, name)?),
        Size::Binary(SizeOperator::Multiply, left, right) => evaluate(left, name)?.checked_mul(evaluate(right, name)?),
        _ => None,
    }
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
