mod handshakes;
mod input;
mod properties;

use std::collections::BTreeMap;

use super::Profile;

type Data = BTreeMap<String, String>;

fn data(entries: &[(&str, &str)]) -> Data {
    entries.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

fn profile(entries: &[(&str, &str)]) -> Profile {
    Profile::parse(&data(entries)).unwrap().profile
}
