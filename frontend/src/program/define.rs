//! Lays out structs and evaluates constants.

use indexmap::IndexMap;

use super::{Field, Layout, Program, duplicates};
use crate::fold::Folder;
use crate::infer::Checker;
use crate::session::Session;
use crate::syntax::ast;
use crate::types::Element;
use crate::{Diagnostic, limits};

impl Program {
    pub(super) fn define_constant(&mut self, id: usize, syntax: &ast::Constant, session: &mut Session) {
        let checked = Checker::new(self, session).constant(syntax);
        let ty = checked.body.exprs[checked.value].ty;
        let fact = Folder::new(self, &[], &checked.body, session).constant(checked.value, checked.declared.as_ref());
        if fact.value.is_some() {
            let constant = &mut self.constants[id];
            (constant.ty, constant.is_float, constant.fact) = (ty, checked.is_float, fact);
        }
    }

    pub(super) fn define_struct(&mut self, id: usize, syntax: &ast::Struct, session: &mut Session) {
        session.errors.extend(duplicates("the field", syntax.fields.iter().map(|(name, _)| name)));
        let fields: Vec<_> = syntax.fields.iter().map(|(name, ty)| self.field(name, ty, session)).collect();
        let Some(mut fields) = fields.into_iter().collect::<Option<IndexMap<_, _>>>() else { return };
        match self.lay_out(&mut fields) {
            Ok(layout) => (self.structs[id].fields, self.structs[id].layout) = (fields, layout),
            Err(cause) => {
                session.errors.push(Diagnostic::new(syntax.name.span, format!("struct `{}` {cause}", syntax.name.text)))
            }
        }
    }

    fn field(&self, name: &ast::Name, ty: &ast::Type, session: &mut Session) -> Option<(String, Field)> {
        let (declared, body) = Checker::new(self, session).field_type(ty);
        let shape = Folder::new(self, &[], &body, session).constant_shape(&declared, "the size of a field")?;
        let is_defined = match declared.ty.element {
            Element::Struct(id) => !self.structs[id].fields.is_empty(),
            element => element != Element::Unknown,
        };
        is_defined.then(|| (name.text.clone(), Field { ty: declared.ty, shape, offset: 0, span: ty.span }))
    }

    /// Gives each field its offset, as C does.
    fn lay_out(&self, fields: &mut IndexMap<String, Field>) -> Result<Layout, String> {
        let too_large = || format!("is larger than the limit of {} MiB", limits::STRUCT_BYTES >> 20);
        let mut whole = Layout { bytes: 0, scalars: 0, alignment: 1, depth: 0, fields: 0, description: 0 };
        for (name, field) in fields {
            let part = self.layout(field.ty.element);
            // An axis of size zero must not hide that the others overflow.
            let extent = field.shape.iter().fold(part.bytes, |bytes, &size| bytes.saturating_mul(size.max(1)));
            if extent > limits::STRUCT_BYTES {
                return Err(too_large());
            }
            let count: u64 = field.shape.iter().product();
            field.offset = whole.bytes.next_multiple_of(part.alignment);
            whole = Layout {
                bytes: field.offset + count * part.bytes,
                scalars: whole.scalars + count * part.scalars,
                alignment: whole.alignment.max(part.alignment),
                depth: whole.depth.max(part.depth + 1),
                fields: whole.fields + part.fields + 1,
                description: whole.description
                    + part.description
                    + name.len()
                    + self.element_name(field.ty.element).len()
                    + 32,
            };
        }
        whole.bytes = whole.bytes.next_multiple_of(whole.alignment);
        if whole.bytes == 0 {
            Err("holds no data".to_owned())
        } else if whole.bytes > limits::STRUCT_BYTES {
            Err(too_large())
        } else if whole.depth > limits::STRUCT_DEPTH {
            Err(format!("nests deeper than the limit of {} levels", limits::STRUCT_DEPTH))
        } else if whole.fields > limits::STRUCT_FIELDS {
            Err(format!("has more than the limit of {} fields, counting nested ones", limits::STRUCT_FIELDS))
        } else {
            Ok(whole)
        }
    }
}
