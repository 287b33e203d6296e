//! Seeded mutation of good inputs, for the parsers' tests.
//!
//! `SPOKEWIRE_FUZZ_SEED` picks other inputs, and `SPOKEWIRE_FUZZ_SCALE` multiplies their number.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

/// What parsers tend to treat specially, between bars.
const PIECES: &[u8] =
    b"/|//|..|.|%2e|%2F|%|?|#|:|@|\\|\"|'|,|=|{|}|[|]| |\t|\n|\r\n|\0|\x7f|\xff|\x80|-|+|0|65536\
    |\xc3\xa9|\xc4\xb0|\xef\xbb\xbf|\xe2\x80\xa8|\xff\xff\xff\xff";

/// Runs `check` on mutations of `seeds`, and names the input that makes it panic.
pub fn bytes(seeds: &[impl AsRef<[u8]>], check: impl Fn(&[u8])) {
    for input in inputs(seeds, 10_000) {
        let outcome = catch_unwind(AssertUnwindSafe(|| check(&input)));
        assert!(outcome.is_ok(), "the input was b\"{}\"", input.escape_ascii());
    }
}

/// The same, for a parser of text.
pub fn text(seeds: &[impl AsRef<[u8]>], check: impl Fn(&str)) {
    bytes(seeds, |input| check(&String::from_utf8_lossy(input)));
}

/// Each is a seed with up to four changes.
pub fn inputs(seeds: &[impl AsRef<[u8]>], count: u64) -> impl Iterator<Item = Vec<u8>> {
    let setting = |name| std::env::var(name).map_or(1, |text| text.parse::<u64>().expect(name));
    let mut random = StdRng::seed_from_u64(setting("SPOKEWIRE_FUZZ_SEED"));
    let pieces: Vec<_> = PIECES.split(|byte| *byte == b'|').collect();
    (0..count * setting("SPOKEWIRE_FUZZ_SCALE")).map(move |_| {
        let [seed, donor] = [(); 2].map(|()| seeds.choose(&mut random).expect("a seed").as_ref());
        let mut input = seed.to_vec();
        for _ in 0..random.random_range(1..=4) {
            let mut place = span(input.len(), &mut random);
            let new = match random.random_range(0..6) {
                0 => vec![random.random()],
                1 => {
                    input[place.clone()].iter().map(|byte| byte ^ (1 << random.random_range(0..8))).collect()
                }
                2 => input[place.clone()].repeat(random.random_range(0..4)),
                3 => donor[span(donor.len(), &mut random)].to_vec(),
                4 if random.random_ratio(1, 4) => {
                    place.end = input.len();
                    Vec::new()
                }
                _ => pieces.choose(&mut random).expect("a piece").to_vec(),
            };
            input.splice(place, new);
        }
        input
    })
}

/// Mostly short, and often empty.
fn span(length: usize, random: &mut StdRng) -> std::ops::Range<usize> {
    let (start, longest) = (random.random_range(0..=length), 1 << random.random_range(0..6));
    start..length.min(start + random.random_range(0..longest))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn the_inputs_vary_and_can_be_repeated() {
        let run = || Vec::from_iter(inputs(&["/api/v1/namespaces"], 100).take(100));
        assert_eq!(run(), run());
        assert!(HashSet::<_>::from_iter(run()).len() > 80);
    }
}
