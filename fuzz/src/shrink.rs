//! Makes a failing program as small as it can.
//!
//! No step can make a program endless or its floats inexact. One that makes it invalid changes the fault, and
//! so is not kept.

use crate::markup::simplifications;
use crate::program::{Case, Program, Statement, test_file};

/// Proposes replacements for a statement.
type Edit = fn(&Statement) -> Vec<Vec<Statement>>;

const REMOVE: Edit = |_| vec![Vec::new()];
const UNWRAP: Edit = |statement| statement.block.iter().cloned().collect();
const SIMPLIFY: Edit = |Statement { line, block }| {
    simplifications(line).into_iter().map(|line| vec![Statement { line, block: block.clone() }]).collect()
};

pub fn shrink(program: Program, still_fails: impl FnMut(&Program) -> bool) -> Program {
    let mut shrinker = Shrinker { program, still_fails };
    shrinker.keep_one_case();
    loop {
        let before = shrinker.text();
        for edit in [REMOVE, UNWRAP, SIMPLIFY] {
            (0..=shrinker.program.functions.len()).for_each(|root| shrinker.edit_block(&mut vec![root], edit));
            shrinker.lower_sizes();
        }
        if shrinker.text() == before {
            return shrinker.program;
        }
    }
}

struct Shrinker<F> {
    program: Program,
    still_fails: F,
}

impl<F: FnMut(&Program) -> bool> Shrinker<F> {
    fn text(&self) -> String {
        test_file(std::slice::from_ref(&self.program))
    }

    /// Keeps the change if the fault survives it.
    fn attempt(&mut self, change: impl FnOnce(&mut Program)) -> bool {
        let mut candidate = self.program.clone();
        change(&mut candidate);
        let is_kept = test_file(std::slice::from_ref(&candidate)) == self.text() || (self.still_fails)(&candidate);
        if is_kept {
            self.program = candidate;
        }
        is_kept
    }

    fn keep_one_case(&mut self) {
        self.program.cases.clone().into_iter().any(|case| self.attempt(|program| program.cases = vec![case]));
    }

    fn lower_sizes(&mut self) {
        let [Case { sizes, .. }] = self.program.cases[..] else { return };
        for (which, size) in sizes.into_iter().enumerate() {
            let mut smaller = [1, 2, 3, size / 8, size / 2].into_iter().filter(|smaller| (1..size).contains(smaller));
            smaller.any(|smaller| self.attempt(|program| program.cases[0].sizes[which] = smaller));
        }
    }

    /// Goes backwards, so that uses are gone before their declarations are tried.
    fn edit_block(&mut self, path: &mut Vec<usize>, edit: Edit) {
        for at in (0..block(&mut self.program, path).map_or(0, |block| block.len())).rev() {
            while self.edit_statement(path, at, edit) {}
            path.push(at);
            self.edit_block(path, edit);
            path.pop();
        }
    }

    /// Returns whether the statement was changed and still stands, so that it is worth another edit.
    fn edit_statement(&mut self, path: &[usize], at: usize, edit: Edit) -> bool {
        let replacements = block(&mut self.program, path).and_then(|block| block.get(at)).map(edit);
        let kept = replacements.into_iter().flatten().find(|with| {
            self.attempt(|program| _ = block(program, path).map(|block| block.splice(at..=at, with.clone())))
        });
        kept.is_some_and(|with| with.len() == 1)
    }
}

/// A path starts with 0 for the entry point or a function's number from 1, and goes on with positions in blocks.
fn block<'a>(program: &'a mut Program, path: &[usize]) -> Option<&'a mut Vec<Statement>> {
    let root = match path[0] {
        0 => &mut program.body,
        number => program.functions[number - 1].definition.block.as_mut()?,
    };
    path[1..].iter().try_fold(root, |block, at| block.get_mut(*at)?.block.as_mut())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::generate::generate;
    use crate::program::source;

    #[test]
    fn only_what_the_fault_needs_is_left() {
        let fails = |program: &Program| source(&program.body, 0).lines().any(|line| line.trim() == "break;");
        let programs: Vec<_> = (0..300).map(|seed| generate(seed, None, false)).filter(fails).collect();
        assert!(!programs.is_empty());
        for program in programs {
            let shrunk = shrink(program, fails);
            assert_eq!((source(&shrunk.body, 0).as_str(), shrunk.cases.len()), ("break;\n", 1));
        }
    }
}
