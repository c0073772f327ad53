//! Keeps PTX clear of a fault in NVIDIA's assembler.
//!
//! From sm_90 on, it joins two signed minima or maxima into one instruction, and loses the negation of an operand:
//! `max(a, max(b, -c))` becomes `max(a, b, c)`. Optimisers make negations of their own, so only the PTX shows them all.

/// The text with each narrow integer negation as a complement and an increment, if the fault could strike it.
pub fn spell_out_negations(ptx: &str) -> Option<String> {
    let is_exposed = |bits: &&str| ["min", "max"].iter().any(|extreme| ptx.contains(&format!("{extreme}.s{bits}")));
    let widths: Vec<_> = ["16", "32"].into_iter().filter(is_exposed).collect();
    let respell = |line: &str| {
        let (bits, operands) = line.trim().strip_prefix("neg.s")?.split_once(char::is_whitespace)?;
        let result = operands.split_once(',')?.0.trim();
        widths.contains(&bits).then(|| format!("\tnot.b{bits} {operands}\n\tadd.s{bits} \t{result}, {result}, 1;\n"))
    };
    let text: String = ptx.split_inclusive('\n').map(|line| respell(line).unwrap_or_else(|| line.into())).collect();
    (text != ptx).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_negations_of_a_width_with_extremes_change() {
        let rest = "\tneg.s16 \t%rs2, %rs1;\n\tneg.s64 \t%rd2, %rd1;\n\tmax.s32 \t%r4, %r3, %r2;\n";
        let respelt = format!("\tnot.b32 \t%r2, %r1;\n\tadd.s32 \t%r2, %r2, 1;\n{rest}");
        assert_eq!(spell_out_negations(&format!("\tneg.s32 \t%r2, %r1;\n{rest}")), Some(respelt));
        assert_eq!(spell_out_negations(rest), None);
    }
}
