//! The parameters that the user gives as `NAME=VALUE`.

use hetc_abi::{Array, Element, Parameter, Scalar, Signature, Size};

use crate::app::{App, is_vertex, name_of};
use crate::fragment::Fragment;
use crate::pages::u64_at;
use crate::team::Team;
use crate::{Result, bad};

pub struct Settings(Vec<(Parameter, Array)>);

impl Settings {
    pub fn bind(app: &App, name: &str, words: &[String]) -> Result<Self> {
        let as_given = |parameter: &Parameter| Parameter {
            name: name_of(parameter).into(),
            element: if is_vertex(parameter) { Element::Scalar(Scalar::U64) } else { parameter.element.clone() },
            // They may depend on the fragment, so only the entry point can check them.
            sizes: vec![Size::Other("_".into()); parameter.sizes.len()],
            mutable: false,
        };
        let parameters = app.settings().map(as_given).collect();
        let signature = Signature { name: name.into(), doc: String::new(), parameters, results: Vec::new() };
        Ok(Self(app.settings().cloned().zip(hetc_runtime::bind(&signature, words)?).collect()))
    }

    /// Gives each by its name. A vertex becomes its local number, or -1 where the fragment lacks it.
    pub(super) fn locate_vertices(self, fragment: &Fragment, team: &Team) -> Result<Vec<(String, Array)>> {
        let locate = |(parameter, array): (Parameter, Array)| {
            let name = name_of(&parameter).to_owned();
            let (true, Element::Scalar(scalar)) = (is_vertex(&parameter), &parameter.element) else {
                return Ok((name, array));
            };
            let id = u64_at(&array.bytes, 0);
            let number = fragment.ids.local_number(id);
            if team.sum(number.is_some().into())? == 0 {
                return Err(bad(format!("argument `{name}`: the graph has no vertex {id}")));
            }
            Ok((name, Array::scalar(*scalar, number.map_or(u64::MAX, |number| number as u64))?))
        };
        self.0.into_iter().map(locate).collect()
    }
}
