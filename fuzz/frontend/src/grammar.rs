//! Programs that parse but need not make sense, for the checker. Each byte of the input picks a production.

#![no_main]

// In this order, the linker takes libFuzzer's `main` and not the one in MLIR's libraries.
extern crate hetc_frontend_fuzz;
extern crate libfuzzer_sys;

libfuzzer_sys::fuzz_target!(|choices: &[u8]| {
    let mut text = String::new();
    expand(START, &mut choices.iter(), &mut text);
    if std::env::var_os("SHOW_SOURCE").is_some() {
        eprintln!("{text}");
    }
    hetc_frontend_fuzz::check(&text);
});

const START: &str = "struct R { u: i32, v: f32[2] }
const C = 2;
fn g<G>(x: G) -> G { return x; }
$I
pub fn main(a: f32[n], mut b: i32[n, m], x: i64, mut r: R) { var y = 1; $S }
";

/// `$` and a letter stand for one of that letter's productions, which `¦` separates. The first always ends.
const RULES: [(char, &str); 10] = [
    (
        'I',
        "¦$I $I¦fn f($D) { $S }¦fn f($D) -> $T { $S return $E; }¦fn f<G>($D, $D) -> ($T, $T) { $S }¦\
         kernel fn k($D) { $S }¦kernel fn k(mut a: f32[n]) { shared y: $T; let x = local_id(0); $S }¦\
         struct Q { u: $T, v: $T }¦const K = $E;¦const K: $T = $E;¦@unchecked fn f(f: fn($T) -> $T, $D) { $S }¦\
         pub fn f($D, $D) -> $T { $S }",
    ),
    ('D', "x: i64¦$V: $T¦mut $V: $T¦$D, $D"),
    ('N', "i64¦i32¦f32¦f64¦u8¦i8¦u64¦f16¦bf16¦bool"),
    ('T', "$N¦$N¦R¦Q¦G¦$N[$E]¦$N[$E, $E]¦R[$E]¦G[n]¦$N[_]"),
    ('V', "x¦y¦a¦b¦r¦n¦m¦z¦C¦K¦f¦PI"),
    ('P', "$V¦$V¦$P[$E]¦$P[$E, $E]¦$P[$E..$E]¦$P[$E, $E..$E]¦$P.u¦$P.v"),
    (
        'S',
        "¦$S $S¦$S $S $S¦let $V = $E;¦var $V: $T;¦var $V: $T = $E;¦let ($V, _) = $E;¦$P = $E;¦$P += $E;¦\
         $P <<= $E;¦if $E { $S }¦if $E { $S } else { $S }¦while $E { $S }¦break;¦continue;¦return;¦return $E;¦\
         return ($E, $E);¦for $V in $E..$E { $S }¦for $V in $E..=$E step $E { $S }¦@parallel for $V in 0..$E { $S }¦\
         @reduce($V) for z in 0..n { $S }¦@no_fusion $P = $E;¦$F($E);¦$F($E, $E);¦print(\"{}\", $E);¦barrier();¦\
         launch k($E) groups($E) threads($E, $E);",
    ),
    (
        'E',
        "1¦$P¦$P¦$P¦0¦-1¦2.5¦1e400¦true¦255¦9223372036854775807¦18446744073709551615¦NAN¦($E $O $E)¦\
         ($E $O $E)¦(-$E)¦(!$E)¦($E as $N)¦$F($E)¦$F($E, $E)¦$F($E, $E, $E)¦[$E, $E]¦\
         (if $E { $E } else { $E })¦R(u: $E, v: $E)¦Q(v: $E, u: $E)¦$F",
    ),
    ('O', "+¦-¦*¦/¦%¦<<¦>>¦&¦|¦^¦<¦==¦>=¦&&¦||"),
    (
        'F',
        "f¦g¦k¦len¦dim¦reshape¦swap¦assert¦abs¦min¦clamp¦sqrt¦pow¦round¦fma¦is_nan¦popcount¦to_bits¦\
         f16_from_bits¦atomic_add¦atomic_cas¦global_id¦group_sum¦group_broadcast¦warp_shuffle¦warp_ballot",
    ),
];

fn expand(template: &str, choices: &mut std::slice::Iter<u8>, text: &mut String) {
    let mut pieces = template.split('$');
    text.extend(pieces.next());
    for piece in pieces {
        let (_, rule) = RULES.iter().find(|(letter, _)| piece.starts_with(*letter)).expect("a rule for each letter");
        let productions: Vec<_> = rule.split('¦').collect();
        expand(productions[usize::from(*choices.next().unwrap_or(&0)) % productions.len()], choices, text);
        text.push_str(&piece[1..]);
    }
}
