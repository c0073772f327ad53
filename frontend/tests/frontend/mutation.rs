//! However a program is mangled, the frontend gives a module that verifies, or errors that lie in the text.
//! `HETC_MUTATIONS` sets how many are tried.

use std::panic::catch_unwind;

use fastrand::Rng;

use crate::support::*;

const TOUR: &str = include_str!("tour.het");
const EXTRA: &str =
    "_ 0 -1 300 9223372036854775807 1e300 0.0 true [] [[]] () é \" /* bool u64 bf16 T mut pub kernel ::";

#[test]
fn no_mutation_panics() {
    accepts(TOUR);
    let rounds = std::env::var("HETC_MUTATIONS").map_or(5000, |count| count.parse().unwrap());
    let pieces = pieces(TOUR);
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..rounds {
        let source = mutate(&pieces, &mut Rng::with_seed(seed));
        match catch_unwind(|| verified(&source).err()).unwrap_or_else(|_| panic!("seed {seed} panics:\n{source}")) {
            None => accepted += 1,
            Some(errors) => {
                let mut spans = errors.iter().flat_map(|error| &error.labels).map(|label| label.span);
                assert!(spans.all(|span| span.file > 0 || source.get(span.range()).is_some()), "{source}");
                refused += 1;
            }
        }
    }
    assert!(accepted > rounds / 100 && refused > rounds / 100, "{accepted} accepted, {refused} refused");
}

/// Words and single symbols, each with the space after it.
fn pieces(text: &str) -> Vec<&str> {
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    let pairs = text.chars().zip(text.char_indices().skip(1));
    let starts = pairs.filter(|&(before, (_, next))| !(next.is_whitespace() || is_word(before) && is_word(next)));
    let cuts: Vec<_> = [0].into_iter().chain(starts.map(|(_, (offset, _))| offset)).chain([text.len()]).collect();
    cuts.windows(2).map(|cut| &text[cut[0]..cut[1]]).collect()
}

fn mutate(original: &[&str], random: &mut Rng) -> String {
    let words: Vec<_> = (0..original.len()).filter(|&at| original[at].starts_with(char::is_alphanumeric)).collect();
    let extra: Vec<_> = EXTRA.split(' ').collect();
    let mut pieces: Vec<_> = original.iter().map(|&piece| piece.to_owned()).collect();
    for _ in 0..random.usize(1..=2) {
        let (at, word) = (random.usize(..pieces.len()), words[random.usize(..words.len())]);
        let near =
            words[(words.partition_point(|&it| it < word) + random.usize(..30)).saturating_sub(15) % words.len()];
        // Most changes put one word for another, since those get past the parser.
        match random.u8(..10) {
            0 => pieces[at].clear(),
            1 => pieces[at] = original[random.usize(..original.len())].to_owned(),
            2 => pieces[word] += ["[0]", "[1..0]", ".on", " as u8 ", " / 0 ", "()"][random.usize(..6)],
            3 | 4 => pieces[word] = format!("{} ", extra[random.usize(..extra.len())]),
            5 => pieces[word] = format!("{} ", original[words[random.usize(..words.len())]]),
            _ => pieces[word] = format!("{} ", original[near]),
        }
    }
    pieces.concat()
}
