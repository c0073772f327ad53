//! Resolves written types, and checks what a function's header alone decides.

use hetc_abi::Scalar;

use super::{Callable, Program, duplicates};
use crate::diagnostic::Errors;
use crate::infer::attributes;
use crate::session::Session;
use crate::syntax::ast::{self, ElementName, ParameterType};
use crate::types::{Element, Parameter, Signature, Takes, Type};
use crate::{Diagnostic, Span, limits};

/// The type parameters in scope, with what they stand for.
pub type Generics<'a> = [(&'a str, Element)];

impl Program {
    pub fn resolve_element(&self, name: &ElementName, generics: &Generics, errors: &mut Errors) -> Element {
        let path = match name {
            ElementName::Scalar(scalar) => return Element::Scalar(*scalar),
            ElementName::Named(path) => path,
        };
        if let Some(&(_, element)) = generics.iter().find(|(name, _)| path.bare() == Some(name)) {
            return element;
        }
        if let Some(Callable::Struct(id)) = self.callable(path) {
            return self.struct_element(id);
        }
        errors.report(|| {
            let file = self.file_of(path).ok();
            let structs = self.structs.iter().map(|record| &record.name).filter(|name| Some(name.span.file) == file);
            let near = structs.map(|name| name.text.as_str()).chain(generics.iter().map(|&(name, _)| name));
            let error = self.missing("the type", path, near.chain(Scalar::ALL.map(Scalar::name)));
            match path.bare().and_then(crate::habits::scalar_type) {
                Some(own) => error.help(format!("did you mean `{own}`?")),
                None => error,
            }
        });
        Element::Unknown
    }

    pub fn resolve_type(&self, ty: &ast::Type, generics: &Generics, errors: &mut Errors) -> Type {
        if ty.sizes.len() > limits::RANK {
            errors.push(Diagnostic::new(ty.span, format!("an array has at most {} axes", limits::RANK)));
            return Type::UNKNOWN;
        }
        let resolved = self.resolve_element(&ty.element, generics, errors).with_rank(ty.sizes.len());
        let Some(error) = self.split_in_array(resolved, ty.span) else { return resolved };
        errors.push(error);
        Type::UNKNOWN
    }

    pub(super) fn declare_signature(&mut self, id: usize, session: &mut Session) {
        let (syntax, errors) = (&self.functions[id].syntax, &mut session.errors);
        errors.extend(duplicates("the type parameter", &syntax.generics));
        errors.extend(duplicates("the parameter", syntax.parameters.iter().map(|parameter| &parameter.name)));
        errors.extend(duplicates("the result", &syntax.result_names));
        errors.extend(header_error(syntax).into_iter().chain(result_name_error(syntax)));
        let generics = syntax.generics.iter().enumerate().map(|(at, name)| (name.text.as_str(), Element::Generic(at)));
        let generics: Vec<_> = generics.collect();
        let signature = self.signature(&syntax.parameters, &syntax.results, &generics, errors);
        let unchecked = attributes::of_function(&syntax.attributes, errors);
        if syntax.public {
            self.count_description(&signature, syntax.name.span, session);
        }
        (self.functions[id].signature, self.functions[id].unchecked) = (signature, unchecked);
    }

    /// An entry point's signature spells out each of its structs.
    fn count_description(&self, signature: &Signature, span: Span, session: &mut Session) {
        let parameters = signature.parameters.iter().filter_map(|parameter| match parameter.takes {
            Takes::Data(ty) => Some(ty),
            Takes::Function(_) => None,
        });
        let types = parameters.chain(signature.results.iter().map(|&(ty, _)| ty));
        _ = session.afford(types.map(|ty| self.layout(ty.element).description).sum(), span);
    }

    fn signature(
        &self,
        parameters: &[ast::Parameter],
        results: &[ast::Type],
        generics: &Generics,
        errors: &mut Errors,
    ) -> Signature {
        let mut signature = Signature::default();
        for parameter in parameters {
            let takes = match &parameter.declared {
                ParameterType::Data(ty) => Takes::Data(self.resolve_type(ty, generics, errors)),
                ParameterType::Function { parameters, results, span, .. } => {
                    if parameter.mutable {
                        errors.push(Diagnostic::new(*span, "a function parameter cannot be `mut`"));
                    }
                    Takes::Function(self.signature(parameters, results, generics, errors))
                }
            };
            let span = parameter.name.span.to(parameter.declared.span());
            signature.parameters.push(Parameter { mutable: parameter.mutable, takes, span });
        }
        signature.results.extend(results.iter().map(|ty| (self.resolve_type(ty, generics, errors), ty.span)));
        signature
    }
}

fn header_error(function: &ast::Function) -> Option<Diagnostic> {
    let ast::Function { name, generics, parameters, results, .. } = function;
    let is_function = |parameter: &&ast::Parameter| matches!(parameter.declared, ParameterType::Function { .. });
    let if_public =
        |span: Option<_>, message| span.filter(|_| function.public).map(|span| Diagnostic::new(span, message));
    if let Some(result) = results.first().filter(|_| function.kernel) {
        return Some(Diagnostic::new(result.span, "a kernel returns nothing").help("write to a `mut` parameter"));
    }
    let unnamed = parameters.iter().map(|parameter| &parameter.name).find(|name| name.is_ignored());
    if_public(function.kernel.then_some(name.span), "a kernel cannot be an entry point; launch it from a `pub fn`")
        .or(if_public(generics.first().map(|name| name.span), "an entry point cannot be generic"))
        .or(if_public(parameters.iter().find(is_function).map(|it| it.name.span), "an entry point takes no function"))
        .or(if_public(unnamed.map(|name| name.span), "an entry point's parameters need names"))
}

fn result_name_error(function: &ast::Function) -> Option<Diagnostic> {
    let ast::Function { parameters, results, result_names, .. } = function;
    let first = result_names.first()?;
    if result_names.len() < results.len() {
        return Some(Diagnostic::new(first.span, "either every result has a name, or none has"));
    }
    result_names.iter().find_map(|name| {
        let parameter = parameters.iter().find(|it| it.mutable && it.name.text == name.text)?;
        let error = Diagnostic::new(name.span, format!("`{}` names both a result and a `mut` parameter", name.text));
        Some(error.and(parameter.name.span, "callers get this back under the same name"))
    })
}
