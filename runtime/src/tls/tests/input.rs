//! Profiles as people write them.

use super::{data, profile};
use crate::tls::{Profile, Version};

const RSA_128: &str = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256";
const RSA_CHACHA: &str = "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256";

fn left_out(entries: &[(&str, &str)]) -> Vec<&'static str> {
    Profile::parse(&data(entries)).unwrap().left_out.iter().map(|entry| entry.name).collect()
}

fn error(entries: &[(&str, &str)]) -> String {
    Profile::parse(&data(entries)).unwrap_err().to_string()
}

#[test]
fn nothing_said_is_intermediate() {
    let empty = [("profileType", ""), ("minTLSVersion", " \r\n"), ("cipherSuites", ","), ("groups", "")];
    let unrelated = [("note", "x"), ("owner", "y"), ("version", "3"), ("description", "z")];
    for entries in
        [&[][..], &empty, &unrelated, &[("profileType", "Custom")], &[("profileType", "intermediate")]]
    {
        assert_eq!(profile(entries), Profile::default(), "{entries:?}");
        assert!(left_out(entries).is_empty());
    }
    assert_eq!(Profile::default().cipher_suites().len(), 9);
    assert_eq!(Profile::default().groups()[0], "X25519MLKEM768");
}

#[test]
fn versions_have_many_spellings() {
    for text in
        ["VersionTLS13", "versiontls13", "TLSv1.3", "TLS1.3", "tls 1.3", "1.3", " 1.3\r\n", "\u{feff}1.3"]
    {
        assert_eq!(profile(&[("minTLSVersion", text)]), Profile::any_tls13(), "{text:?}");
    }
    for text in ["1.4", "13", "1", "TLSv13.0", "SSLv3", "1.2,1.3"] {
        assert!(error(&[("minTLSVersion", text)]).contains(&format!("{text:?}")));
    }
}

#[test]
fn lists_have_many_spellings() {
    let expected = profile(&[("cipherSuites", &format!("{RSA_128},{RSA_CHACHA}"))]);
    for list in [
        "ECDHE-RSA-AES128-GCM-SHA256:ECDHE-RSA-CHACHA20-POLY1305",
        "tls_ecdhe_rsa_with_chacha20_poly1305 ecdhe-rsa-aes128-gcm-sha256",
        &format!("  {RSA_CHACHA},\r\n\t{RSA_128},\r\n{RSA_128},\r\n"),
        &format!(
            "{RSA_128}\n{RSA_CHACHA}\nTLS_AES_128_GCM_SHA256\nTLS_AES_256_GCM_SHA384\nTLS_CHACHA20_POLY1305_SHA256"
        ),
    ] {
        assert_eq!(profile(&[("cipherSuites", list)]).hash(), expected.hash(), "{list:?}");
    }
    assert_eq!(
        profile(&[("groups", "prime256v1:P-384 x25519")]).groups(),
        ["X25519", "secp256r1", "secp384r1"]
    );
}

#[test]
fn a_preset_fills_absent_keys_and_sets_a_floor() {
    assert_eq!(profile(&[("profileType", "MODERN\n")]), Profile::any_tls13());
    assert_eq!(profile(&[("profileType", "Intermediate"), ("minTLSVersion", "1.3")]), Profile::any_tls13());
    assert_eq!(profile(&[("profileType", "Modern"), ("groups", "X25519")]).groups(), ["X25519"]);
    assert_eq!(
        error(&[("profileType", "Modern"), ("minTLSVersion", "VersionTLS12")]),
        r#"minTLSVersion "VersionTLS12" is below the TLSv1.3 of profileType Modern"#
    );
    assert!(error(&[("profileType", "Moderne")]).contains(r#""Moderne""#));
}

#[test]
fn what_rustls_lacks_is_left_out_and_reported() {
    assert_eq!(profile(&[("profileType", "Old")]), Profile::default());
    assert_eq!(left_out(&[("profileType", "Old")]), ["Old's legacy cipher suites", "TLSv1.0", "TLSv1.1"]);
    assert_eq!(left_out(&[("minTLSVersion", "VersionTLS11")]), ["TLSv1.1"]);

    let list = format!("{RSA_128},DHE-RSA-AES128-GCM-SHA256,DES-CBC3-SHA,TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA");
    let entries = [("cipherSuites", list.as_str()), ("groups", "X25519,P-521")];
    assert_eq!(profile(&entries), profile(&[("cipherSuites", RSA_128), ("groups", "X25519")]));
    assert_eq!(
        left_out(&entries),
        [
            "TLS_DHE_RSA_WITH_AES_128_GCM_SHA256",
            "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA",
            "TLS_RSA_WITH_3DES_EDE_CBC_SHA",
            "secp521r1"
        ]
    );
}

#[test]
fn the_suites_of_openshifts_old_profile_are_all_known() {
    let list = "TLS_AES_128_GCM_SHA256 TLS_AES_256_GCM_SHA384 TLS_CHACHA20_POLY1305_SHA256 \
        ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 ECDHE-ECDSA-AES256-GCM-SHA384 \
        ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-CHACHA20-POLY1305 ECDHE-RSA-CHACHA20-POLY1305 \
        DHE-RSA-AES128-GCM-SHA256 DHE-RSA-AES256-GCM-SHA384 DHE-RSA-CHACHA20-POLY1305 \
        ECDHE-ECDSA-AES128-SHA256 ECDHE-RSA-AES128-SHA256 ECDHE-ECDSA-AES128-SHA ECDHE-RSA-AES128-SHA \
        ECDHE-ECDSA-AES256-SHA384 ECDHE-RSA-AES256-SHA384 ECDHE-ECDSA-AES256-SHA ECDHE-RSA-AES256-SHA \
        DHE-RSA-AES128-SHA256 DHE-RSA-AES256-SHA256 AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-SHA256 \
        AES256-SHA256 AES128-SHA AES256-SHA DES-CBC3-SHA";
    assert_eq!(profile(&[("cipherSuites", list)]), Profile::default());
    assert_eq!(left_out(&[("cipherSuites", list)]).len(), 20);
}

#[test]
fn tls12_goes_when_it_has_no_suite_or_no_group() {
    for entry in [("cipherSuites", "TLS_AES_256_GCM_SHA384"), ("groups", "X25519MLKEM768")] {
        assert_eq!(profile(&[entry]).min_version(), Version::Tls13);
        assert_eq!(left_out(&[entry]), ["TLSv1.2"]);
    }
    let entries = [("minTLSVersion", "1.3"), ("cipherSuites", RSA_128)];
    assert_eq!(profile(&entries), Profile::any_tls13());
    assert_eq!(left_out(&entries), [RSA_128]);
}

#[test]
fn a_typo_is_invalid_and_quoted() {
    assert_eq!(
        error(&[("cipherSuites", "TLS_AES_128_GCM_SHA256,TLS_AES_256_GCM_SHA385")]),
        r#"cipherSuites has the unknown name "TLS_AES_256_GCM_SHA385"; did you mean TLS_AES_256_GCM_SHA384?"#
    );
    assert_eq!(error(&[("cipherSuites", "HIGH:!aNULL")]), r#"cipherSuites has the unknown name "HIGH""#);
    assert!(error(&[("groups", "X25519,X2551")]).contains(r#""X2551""#));
    for (key, meant) in [
        ("minTlsVersion", "minTLSVersion"),
        ("min_tls_version", "minTLSVersion"),
        ("minTLSVerison", "minTLSVersion"),
        ("tls-min-version", "minTLSVersion"),
        ("cipherSuite", "cipherSuites"),
        ("ciphers", "cipherSuites"),
        ("group", "groups"),
        ("curves", "groups"),
        ("type", "profileType"),
    ] {
        assert_eq!(error(&[(key, "")]), format!("the key {key:?} is not known; did you mean {meant}?"));
    }
}

#[test]
fn a_list_that_leaves_nothing_is_invalid() {
    for entry in [
        ("cipherSuites", "AES128-SHA,DHE-RSA-AES256-GCM-SHA384"),
        ("cipherSuites", &format!("TLS_AES_128_CCM_SHA256,{RSA_128}")),
        ("groups", "X448"),
    ] {
        assert!(error(&[entry]).contains(&format!("{:?} leaves nothing usable", entry.1)));
    }
}

#[test]
fn an_error_stays_short_and_printable() {
    let message = error(&[("groups", &format!("\u{1b}[2J\u{202e}{}", "x".repeat(100_000)))]);
    assert!(message.len() < 300 && message.chars().all(|c| c.is_ascii() && !c.is_control()), "{message}");
}

#[test]
fn the_canonical_form_is_what_ocm_reads() {
    assert_eq!(Profile::any_tls13().to_data(), data(&[("minTLSVersion", "VersionTLS13")]));
    assert_eq!(
        profile(&[("cipherSuites", "ECDHE-RSA-CHACHA20-POLY1305 ECDHE-RSA-AES128-GCM-SHA256")]).to_data(),
        data(&[("minTLSVersion", "VersionTLS12"), ("cipherSuites", &format!("{RSA_128},{RSA_CHACHA}"))])
    );
    // An absent list would mean Go's defaults, which include CBC.
    assert_eq!(Profile::default().to_data()["cipherSuites"].split(',').count(), 6);
}

#[test]
fn a_conflict_names_both_sides() {
    let conflict = profile(&[("groups", "X25519")]).stricter(&profile(&[("groups", "P-384")])).unwrap_err();
    assert_eq!(
        conflict.to_string(),
        "the profiles share no key-exchange group: one allows X25519, the other secp384r1"
    );
}
