//! Which addresses an agent may call.

#[cfg(test)]
mod tests;

use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;
use std::sync::LazyLock;

use http::uri::Authority;
use ipnet::IpNet;
use url::{Host, Url};

/// IANA's special-purpose ranges. IPv6 outside 2000::/3 is not global to begin with.
#[rustfmt::skip]
const NOT_PUBLIC: &[&str] = &[
    "0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24",
    "192.0.2.0/24", "192.88.99.0/24", "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24",
    "224.0.0.0/3",
    "::/3", "4000::/2", "8000::/1", "2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20",
];

/// An entry of `FARTHING_ALLOW_HOSTS`. Without a port, it allows every port of its host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AllowedHost {
    host: Host,
    port: Option<u16>,
}

impl AllowedHost {
    /// Whether `url` is at this host, and at this port if there is one.
    pub fn covers(&self, url: &Url) -> bool {
        url.host().is_some_and(|host| self.host == host)
            && self.port.is_none_or(|port| Some(port) == url.port_or_known_default())
    }
}

impl FromStr for AllowedHost {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let read = || {
            let authority: Authority = text.parse().ok().filter(|_| !text.contains(['@', '*']))?;
            let port = if authority.host() == text { None } else { Some(authority.port_u16()?) };
            Some(Self { host: Host::parse(authority.host()).ok()?, port })
        };
        read().ok_or("expected host or host:port entries with no scheme or path, such as localhost:3000")
    }
}

/// Whether and why a URL may be requested.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Listed,
    /// If it has a name, that has yet to resolve to a public address.
    Public,
    Refused,
}

pub fn classify_access(url: &Url, allowed: &[AllowedHost]) -> Access {
    let Some(host) = url.host().filter(|_| matches!(url.scheme(), "http" | "https")) else { return Access::Refused };
    match host {
        _ if allowed.iter().any(|entry| entry.covers(url)) => Access::Listed,
        _ if url.scheme() != "https" => Access::Refused,
        Host::Ipv4(ip) if !is_public(ip.into()) => Access::Refused,
        Host::Ipv6(ip) if !is_public(ip.into()) => Access::Refused,
        _ => Access::Public,
    }
}

pub(crate) fn is_public(ip: IpAddr) -> bool {
    static RANGES: LazyLock<Vec<IpNet>> =
        LazyLock::new(|| NOT_PUBLIC.iter().map(|range| range.parse().expect("a range")).collect());
    let ip = match ip {
        // NAT64 carries an IPv4 address in its last 32 bits.
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from_bits(v6.to_bits() as u32).into()
        }
        other => other.to_canonical(),
    };
    !RANGES.iter().any(|range| range.contains(&ip))
}
