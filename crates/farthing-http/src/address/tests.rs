//! What holds for every address that an agent could name. The rules are pure functions, and nothing is called.

use std::net::{Ipv4Addr, Ipv6Addr};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Access, AllowedHost, classify_access};

const CASE_COUNT: usize = 5000;

fn get_url_access(url: &str, allowed: &[AllowedHost]) -> Access {
    classify_access(&url.parse().unwrap(), allowed)
}

/// Half of them begin as a special range does, since those are rare among all addresses.
fn generate_ipv4_addresses() -> impl Iterator<Item = Ipv4Addr> {
    const PREFIXES: [[u8; 2]; 8] =
        [[10, 0], [127, 0], [169, 254], [172, 16], [172, 31], [172, 32], [192, 168], [100, 64]];
    let mut random = StdRng::seed_from_u64(1);
    (0..CASE_COUNT).map(move |_| {
        let [a, b] = PREFIXES.get(random.random_range(0..2 * PREFIXES.len())).copied().unwrap_or(random.random());
        Ipv4Addr::new(a, b, random.random(), random.random())
    })
}

#[test]
fn every_ipv4_notation_gets_the_access_of_its_range() {
    for ip in generate_ipv4_addresses() {
        let expected_access = get_url_access(&format!("https://{ip}/"), &[]);
        let ([a, b, c, d], bits) = (ip.octets(), ip.to_bits());
        if ip.is_private() || ip.is_loopback() || ip.is_link_local() || ip.is_multicast() || ip.is_documentation() {
            assert_eq!(expected_access, Access::Refused, "{ip}");
        } else if ![0, 100, 192, 198].contains(&a) && a < 224 {
            assert_eq!(expected_access, Access::Public, "{ip}");
        }
        let spellings = [
            format!("{bits}"),
            format!("{bits:#x}"),
            format!("0{a:o}.{b:#x}.{c}.{d}."),
            format!("{a}.{}", bits & 0xff_ffff),
            format!("[::ffff:{ip}]"),
            format!("[64:ff9b::{ip}]"),
        ];
        for host in spellings {
            assert_eq!(get_url_access(&format!("https://{host}/"), &[]), expected_access, "{host}");
            assert_eq!(get_url_access(&format!("http://{host}/"), &[]), Access::Refused, "{host}");
        }
    }
}

#[test]
fn no_ipv6_address_outside_global_unicast_is_public() {
    let mut random = StdRng::seed_from_u64(1);
    for ip in (0..CASE_COUNT).map(|_| Ipv6Addr::from_bits(random.random())).filter(|ip| ip.segments()[0] >> 13 != 1) {
        assert_eq!(get_url_access(&format!("https://[{ip}]/"), &[]), Access::Refused, "{ip}");
    }
}

#[test]
fn allowlist_entry_matches_no_other_host_or_port() {
    let mut random = StdRng::seed_from_u64(2);
    for ip in generate_ipv4_addresses() {
        let port = random.random_range(2..=u16::MAX);
        let allowed = [format!("{ip}:{port}").parse().unwrap()];
        let neighbour = Ipv4Addr::from_bits(ip.to_bits() ^ (1 << random.random_range(0..32)));
        assert_eq!(get_url_access(&format!("http://{ip}:{port}/"), &allowed), Access::Listed);
        let others = [
            format!("http://{ip}:{}/", port ^ 1),
            format!("http://{neighbour}:{port}/"),
            format!("http://{ip}.shop.example:{port}/"),
            format!("http://{ip}:{port}@shop.example/"),
            format!("ftp://{ip}:{port}/"),
        ];
        for url in others {
            assert_eq!(get_url_access(&url, &allowed), Access::Refused, "{url}");
        }
    }
}

#[test]
fn no_notation_of_a_private_address_is_public() {
    let hosts = [
        "127.0.0.1",
        "2130706433",
        "0x7f.1",
        "017700000001",
        "0",
        "10.1.2.3",
        "169.254.169.254",
        "100.100.100.200",
        "172.31.0.1",
        "192.168.0.1",
        "255.255.255.255",
        "[::1]",
        "[::]",
        "[::ffff:127.0.0.1]",
        "[::127.0.0.1]",
        "[64:ff9b::10.0.0.1]",
        "[2002:7f00:1::]",
        "[fd00:ec2::254]",
        "[fe80::1]",
        "[ff02::1]",
    ];
    for host in hosts {
        assert_eq!(get_url_access(&format!("https://{host}/"), &[]), Access::Refused, "{host}");
    }
}

#[test]
fn a_public_host_is_reached_over_https_only() {
    for host in ["shop.example", "8.8.8.8", "172.32.0.1", "[2606:4700::1]", "[64:ff9b::8.8.8.8]"] {
        assert_eq!(get_url_access(&format!("https://{host}/"), &[]), Access::Public, "{host}");
        assert_eq!(get_url_access(&format!("http://{host}/"), &[]), Access::Refused, "{host}");
    }
}

#[test]
fn allowlist_entry_matches_its_host_and_port() {
    let allowed = ["LocalHost:80", "[::1]"].map(|entry| entry.parse().unwrap());
    let cases = [
        ("http://localhost/", true),
        ("http://localhost:81/", false),
        ("http://[::1]:9/", true),
        ("http://a.localhost/", false),
    ];
    for (url, is_listed) in cases {
        assert_eq!(get_url_access(url, &allowed) == Access::Listed, is_listed, "{url}");
    }
    for wrong in ["http://localhost", "localhost:99999", "localhost:", "*.example", "a@b", "a/b"] {
        assert!(wrong.parse::<AllowedHost>().is_err(), "{wrong}");
    }
}
