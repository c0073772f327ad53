//! Asks isl's scheduler how the statements of a loop's body could share one inner loop.

use isl_rs::{
    Aff, Context, DimType, LibISLError, Options, ScheduleConstraints, ScheduleNodeType, Set, UnionMap, UnionSet,
};

use super::{Sum, with_budget};

/// The greatest multiple of a counter in a schedule.
pub const MAX_FACTOR: i32 = 16;

/// In a [`Sum`], the first variables are the outer loop's counter and a statement's own. Parameters follow, and then
/// the counters of loops within a statement.
pub const COUNTERS: usize = 2;

pub struct Statement {
    /// None of these is negative where it runs.
    pub domain: Vec<Sum>,
    pub touches: Vec<Touch>,
}

pub struct Touch {
    pub array: usize,
    pub writes: bool,
    /// An index that is missing may be anything.
    pub indices: Vec<Option<Sum>>,
    /// As a statement's domain.
    pub bounds: Vec<Sum>,
}

/// The dimensions of the outermost permutable band, each with a function for each statement. No dependence goes
/// backwards along any of them. There are none if isl finds no band within its budget.
pub fn outermost_band(statements: &[Statement], parameters: usize) -> Vec<Vec<Sum>> {
    with_budget(|context| Program { context, statements, parameters }.band()).unwrap_or_default()
}

struct Program<'a> {
    context: &'a Context,
    statements: &'a [Statement],
    parameters: usize,
}

impl Program<'_> {
    fn band(&self) -> Result<Vec<Vec<Sum>>, LibISLError> {
        let domain = |(at, it): (usize, &Statement)| format!("{} : {}", instance(at), constraints(&it.domain));
        let domains: Vec<_> = self.statements.iter().enumerate().map(domain).collect();
        let all = || UnionSet::read_from_str(self.context, &self.braced(domains.iter().cloned()));
        let order = (0..domains.len()).map(|at| format!("{} -> [v0, {at}, v1]", instance(at)));
        let order = UnionMap::read_from_str(self.context, &self.braced(order))?;
        let writes = self.accesses(|touch| touch.writes)?.intersect_domain(all()?)?;
        let conflicts = writes.apply_range(self.accesses(|_| true)?.intersect_domain(all()?)?.reverse()?)?;
        let conflicts = conflicts.copy()?.union(conflicts.reverse()?)?;
        let dependences = conflicts.intersect(order.copy()?.lex_lt_union_map(order)?)?;

        Options::set_schedule_whole_component(self.context, 1)?;
        Options::set_schedule_max_coefficient(self.context, MAX_FACTOR)?;
        let schedule = ScheduleConstraints::on_domain(all()?)?.set_validity(dependences)?.compute_schedule()?;
        let node = schedule.get_root()?.child(0)?;
        if !matches!(node.get_type()?, ScheduleNodeType::Band) || !node.band_get_permutable()? {
            return Ok(Vec::new());
        }
        let band = node.band_get_partial_schedule()?;
        let function = |dimension: i32, domain: &String| {
            let space = Set::read_from_str(self.context, &self.braced([domain.clone()].into_iter()))?.get_space()?;
            self.sum(&band.extract_multi_pw_aff(space)?.get_at(dimension)?.as_aff()?)
        };
        (0..node.band_n_member()?).map(|at| domains.iter().map(|domain| function(at, domain)).collect()).collect()
    }

    fn accesses(&self, is_wanted: impl Fn(&Touch) -> bool) -> Result<UnionMap, LibISLError> {
        let relation = |at: usize, Touch { array, indices, bounds, .. }: &Touch| {
            let used = indices.iter().flatten().chain(bounds).flat_map(|sum| &sum.terms).map(|term| term.0 + 1).max();
            let locals = (COUNTERS + self.parameters..used.unwrap_or(0)).map(|local| format!("v{local}, "));
            let axes: Vec<_> = (0..indices.len()).map(|axis| format!("x{axis}")).collect();
            let known =
                axes.iter().zip(indices).filter_map(|(x, it)| Some(format!(" and {x} = {}", text(it.as_ref()?))));
            let (locals, known): (String, String) = (locals.collect(), known.collect());
            let (from, to) = (instance(at), axes.join(", "));
            format!("{from} -> A{array}[{to}] : exists ({locals}unused : {}{known})", constraints(bounds))
        };
        let touches = self.statements.iter().enumerate().flat_map(|(at, it)| it.touches.iter().map(move |it| (at, it)));
        let relations = touches.filter(|(_, touch)| is_wanted(touch)).map(|(at, touch)| relation(at, touch));
        UnionMap::read_from_str(self.context, &self.braced(relations))
    }

    fn braced(&self, parts: impl Iterator<Item = String>) -> String {
        let parameters: Vec<_> = (0..self.parameters).map(|at| format!("v{}", COUNTERS + at)).collect();
        format!("[{}] -> {{ {} }}", parameters.join(", "), parts.collect::<Vec<_>>().join("; "))
    }

    fn sum(&self, function: &Aff) -> Result<Sum, LibISLError> {
        let counters = (0..COUNTERS as i32).map(|at| (DimType::In, at));
        let variables = counters.chain((0..self.parameters as i32).map(|at| (DimType::Param, at)));
        let start = Sum::constant(function.get_constant_val()?.get_num_si()?);
        variables.enumerate().try_fold(start, |sum, (number, (kind, at))| {
            Ok(sum.plus(&Sum::variable(number), function.get_coefficient_val(kind, at)?.get_num_si()?.into()))
        })
    }
}

fn instance(statement: usize) -> String {
    format!("S{statement}[v0, v1]")
}

fn constraints(sums: &[Sum]) -> String {
    sums.iter().fold("true".into(), |all, sum| format!("{all} and {} >= 0", text(sum)))
}

fn text(sum: &Sum) -> String {
    sum.terms.iter().fold(sum.constant.to_string(), |all, (variable, factor)| format!("{all} {factor:+} * v{variable}"))
}
