//! Lays out structs.

use indexmap::IndexMap;

use super::{Field, Layout, Program, Struct, duplicates};
use crate::fold::Folder;
use crate::infer::Checker;
use crate::session::Session;
use crate::syntax::ast;
use crate::types::Type;
use crate::{Diagnostic, limits};

impl Program {
    pub(super) fn define_struct(&mut self, id: usize, syntax: &ast::Struct, session: &mut Session) {
        session.errors.extend(duplicates("the field", syntax.fields.iter().map(|(name, _)| name)));
        let split = self.split(syntax, session);
        let fields: Vec<_> = (syntax.fields.iter().enumerate())
            .map(|(position, (name, written))| {
                let (ty, shape) = match &split {
                    Some(split) => (split.header.parameters[position].1.ty, Vec::new()),
                    None => self.fixed_field(written, session)?,
                };
                self.is_defined(ty).then(|| (name.text.clone(), Field { ty, shape, offset: 0, span: written.span }))
            })
            .collect();
        let Some(mut fields) = fields.into_iter().collect::<Option<IndexMap<_, _>>>() else { return };
        match self.lay_out(&mut fields) {
            Ok(layout) if fields.len() == syntax.fields.len() => {
                self.structs[id] = Struct { name: syntax.name.clone(), fields, layout, split };
            }
            // A repeated field is reported.
            Ok(_) => {}
            Err(cause) => {
                session.errors.push(Diagnostic::new(syntax.name.span, format!("struct `{}` {cause}", syntax.name.text)))
            }
        }
    }

    fn fixed_field(&self, written: &ast::Type, session: &mut Session) -> Option<(Type, Vec<u64>)> {
        let (declared, body) = Checker::new(self, session).field_type(written);
        let shape = Folder::new(self, &[], &body, session).constant_shape(&declared, "the size of a field")?;
        Some((declared.ty, shape))
    }

    fn is_defined(&self, ty: Type) -> bool {
        ty.element.record().map_or(!ty.is_unknown(), |id| !self.structs[id].fields.is_empty())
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
