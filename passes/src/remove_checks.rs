//! `remove-checks`: drops each check that the loops, branches and checks around it prove.

use hetc_dialects::{Kind, Module};

use crate::analysis::facts::{Facts, is_plainly_true};
use crate::analysis::linear::Ranges;
use crate::simplify::simplify;
use crate::{Options, Outcome};

pub fn run(module: Module, _: &Options) -> Outcome {
    for function in module.items(Kind::Func) {
        let anywhere = Ranges::default();
        for check in function.descendants().into_iter().filter(|op| op.kind() == Kind::Check) {
            if is_plainly_true(&anywhere, check.operand(0)) || Facts::at(check).proves(check.operand(0)) {
                check.erase();
            }
        }
        simplify(function);
    }
    Ok(())
}
