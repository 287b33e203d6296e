//! Seeded property tests.

use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

use super::{Data, data, handshakes::connect};
use crate::tls::{
    Negotiated, Profile, Version,
    algorithms::{Algorithm, GROUPS, SUITES},
};

/// What someone means, as positions in the tables of algorithms.
#[derive(Clone, Debug)]
struct Intent {
    tls13: bool,
    suites: Vec<usize>,
    groups: Vec<usize>,
}

impl Intent {
    /// The rules once more, with none of the code under test.
    fn allows(&self, suite: usize, group: usize) -> bool {
        let tls13 = |suite: usize| !SUITES[suite].name.contains("_WITH_");
        let listed = |list: &[usize], member| list.is_empty() || list.contains(&member);
        let suite_allowed = if tls13(suite) {
            self.suites.contains(&suite) || !self.suites.iter().copied().any(tls13)
        } else {
            !self.tls13 && listed(&self.suites, suite) && !GROUPS[group].name.contains("MLKEM")
        };
        suite_allowed && listed(&self.groups, group)
    }

    fn allowed(&self) -> Vec<(usize, usize)> {
        pairs().filter(|&(suite, group)| self.allows(suite, group)).collect()
    }

    fn write(&self, choices: &[Index]) -> Data {
        let mut choices = choices.iter().cycle();
        let mut pick = |count: usize| choices.next().map_or(0, |choice| choice.index(count));
        let versions =
            [["", "1.2", "VersionTLS12", "tlsv1.0"], ["VersionTLS13", "1.3", "TLS1.3 ", "tlsv1.3"]];
        data(&[
            ("minTLSVersion", versions[usize::from(self.tls13)][pick(4)]),
            ("cipherSuites", &spell(&SUITES, &self.suites, &mut pick)),
            ("groups", &spell(&GROUPS, &self.groups, &mut pick)),
        ])
    }

    fn profile(&self) -> Profile {
        Profile::parse(&self.write(&[])).unwrap().profile
    }
}

fn spell<T>(table: &[Algorithm<T>], members: &[usize], pick: &mut impl FnMut(usize) -> usize) -> String {
    let mut names = Vec::new();
    for &member in members {
        for _ in 0..=pick(2) {
            let spellings: Vec<_> = table[member].spellings().collect();
            let name = spellings[pick(spellings.len())];
            let name = [name.to_owned(), name.to_lowercase(), name.to_uppercase()][pick(3)].clone();
            names.insert(pick(names.len() + 1), name + [",", ":", " ", "\n", ",\r\n  "][pick(5)]);
        }
    }
    names.concat()
}

fn pairs() -> impl Iterator<Item = (usize, usize)> {
    (0..SUITES.len()).flat_map(|suite| (0..GROUPS.len()).map(move |group| (suite, group)))
}

fn allowed_by(profile: &Profile) -> Vec<(usize, usize)> {
    let possible = Intent { tls13: false, suites: Vec::new(), groups: Vec::new() };
    let negotiated =
        |(suite, group): (usize, usize)| Negotiated::from_names(SUITES[suite].name, GROUPS[group].name);
    possible.allowed().into_iter().filter(|&pair| profile.allows(&negotiated(pair).unwrap())).collect()
}

fn intent() -> impl Strategy<Value = Intent> {
    let list = |count: usize| prop::collection::vec(0..count, 0..6);
    (prop::bool::weighted(0.2), list(SUITES.len()), list(GROUPS.len()))
        .prop_map(|(tls13, suites, groups)| Intent { tls13, suites, groups })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

    #[test]
    fn spelling_changes_neither_meaning_nor_hash(intent in intent(), choices in any::<[Index; 31]>()) {
        let respelt = Profile::parse(&intent.write(&choices)).unwrap().profile;
        prop_assert_eq!(allowed_by(&respelt), intent.allowed());
        prop_assert_eq!(respelt.hash(), intent.profile().hash());
    }

    #[test]
    fn hashes_are_equal_only_for_the_same_meaning(one in intent(), suite in 0..SUITES.len(), group in 0..GROUPS.len()) {
        for other in [
            Intent { tls13: !one.tls13, ..one.clone() },
            Intent { suites: [&one.suites[..], &[suite]].concat(), ..one.clone() },
            Intent { groups: [&one.groups[..], &[group]].concat(), ..one.clone() },
        ] {
            prop_assert_eq!(one.profile().hash() == other.profile().hash(), one.allowed() == other.allowed());
        }
    }

    #[test]
    fn the_canonical_form_reads_back_whole(intent in intent()) {
        let parsed = Profile::parse(&intent.profile().to_data()).unwrap();
        prop_assert_eq!((parsed.profile, parsed.left_out), (intent.profile(), Vec::new()));
    }

    #[test]
    fn the_stricter_allows_exactly_what_both_allow(one in intent(), other in intent()) {
        let mut both = one.allowed();
        both.retain(|&(suite, group)| other.allows(suite, group));
        match one.profile().stricter(&other.profile()) {
            Ok(stricter) => prop_assert_eq!(allowed_by(&stricter), both),
            Err(_) => prop_assert!(both.iter().all(|&(suite, _)| SUITES[suite].name.contains("_WITH_"))),
        }
        prop_assert_eq!(one.profile().stricter(&Profile::default()), Ok(one.profile()));
    }

    #[test]
    fn every_profile_can_finish_a_handshake(intent in intent()) {
        prop_assert_eq!(intent.profile().verify(), Ok(()));
    }

    #[test]
    fn accepts_predicts_real_handshakes(server in intent(), client in intent(), old_client: bool) {
        let (server, mut client) = (server.profile(), client.profile());
        if old_client && client.min_version() == Version::Tls12 {
            client = client.only(Version::Tls12);
        }
        let (offer, negotiated) = connect(&client, &server);
        prop_assert_eq!(server.accepts(&offer), negotiated.is_some());
        prop_assert!(negotiated.is_none_or(|negotiated| server.allows(&negotiated) && client.allows(&negotiated)));
    }
}
