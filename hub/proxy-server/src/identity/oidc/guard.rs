//! Keeps an issuer's URL from aiming the hub at its own network.

use std::{net::IpAddr, sync::LazyLock};

use ipnet::IpNet;

/// From IANA's special-purpose address registries, with multicast and the reserved block.
const SPECIAL: [&str; 19] = [
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "192.88.99.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "224.0.0.0/4",
    "240.0.0.0/4",
    "2001::/23",
    "2001:db8::/32",
    "2002::/16",
    "3fff::/20",
];

static SPECIAL_RANGES: LazyLock<Vec<IpNet>> =
    LazyLock::new(|| SPECIAL.iter().map(|range| range.parse().expect("a valid range")).collect());

pub fn may_dial(address: IpAddr, allowed: &[IpNet]) -> bool {
    let address = match address.to_canonical() {
        // NAT64 leads to the IPv4 address in its last 32 bits.
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            IpAddr::V4((v6.to_bits() as u32).into())
        }
        other => other,
    };
    // All of IPv6's global unicast lies in 2000::/3.
    let outside_global_v6 = matches!(address, IpAddr::V6(v6) if v6.segments()[0] >> 13 != 1);
    let special = outside_global_v6 || SPECIAL_RANGES.iter().any(|range| range.contains(&address));
    !special || allowed.iter().any(|range| range.contains(&address))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dialable(address: &str, allowed: &[&str]) -> bool {
        may_dial(
            address.parse().unwrap(),
            &allowed.iter().map(|range| range.parse().unwrap()).collect::<Vec<_>>(),
        )
    }

    #[test]
    fn special_addresses_are_refused_in_every_spelling() {
        for address in [
            "0.0.0.0",
            "10.1.2.3",
            "100.64.0.1",
            "100.127.255.255",
            "127.0.0.2",
            "169.254.1.1",
            "172.31.0.1",
            "192.168.0.1",
            "198.19.0.1",
            "224.0.0.1",
            "255.255.255.255",
            "::",
            "::1",
            "::ffff:127.0.0.1",
            "::10.0.0.1",
            "64:ff9b::10.0.0.1",
            "2002:a00:1::",
            "fd00::1",
            "fe80::1",
            "ff02::1",
        ] {
            assert!(!dialable(address, &[]), "{address}");
        }
    }

    #[test]
    fn public_addresses_are_allowed() {
        for address in [
            "100.63.255.255",
            "100.128.0.0",
            "172.32.0.1",
            "2600::1",
            "::ffff:172.32.0.1",
            "64:ff9b::172.32.0.1",
        ] {
            assert!(dialable(address, &[]), "{address}");
        }
    }

    #[test]
    fn a_listed_range_opens_only_itself() {
        assert!(dialable("10.1.2.3", &["10.1.0.0/16"]));
        assert!(dialable("::ffff:10.1.2.3", &["10.1.0.0/16"]));
        assert!(!dialable("10.2.0.1", &["10.1.0.0/16"]));
    }
}
