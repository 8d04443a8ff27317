//! Tells addresses on this computer or a private network from public ones. `fetch` and the proxy for
//! sandboxed commands both go by this.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use url::{Host, Url};

use super::clock;

/// Returns no addresses if the name is unknown here. A proxy may still know it.
pub async fn look_up(url: &Url, limit: Duration) -> Vec<SocketAddr> {
    let url = url.clone();
    let looking = super::blocking(move || url.socket_addrs(|| None).unwrap_or_default());
    clock::timeout(limit, looking).await.unwrap_or_default()
}

/// The port is written even if it is the usual one.
pub fn host_and_port(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    format!("{host}:{}", url.port_or_known_default().unwrap_or_default())
}

/// `resolved` is what DNS gave for the host, if it has been asked yet.
pub fn leads_to_private(url: &Url, resolved: &[IpAddr]) -> bool {
    names_private(url) || resolved.iter().any(|ip| is_private(*ip))
}

/// `url` with the private address that its name stands for. This is what gets judged, so that a
/// rule which allows a name does not allow wherever its owner points it.
pub fn as_resolved(url: &Url, resolved: &[IpAddr]) -> Url {
    let mut url = url.clone();
    if let Some(ip) = resolved.iter().find(|ip| is_private(**ip)) {
        _ = url.set_ip_host(*ip);
    }
    url
}

fn names_private(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(ip)) => is_private(ip.into()),
        Some(Host::Ipv6(ip)) => is_private(ip.into()),
        Some(Host::Domain(name)) => {
            let name = name.trim_end_matches('.');
            let last = name.rsplit_once('.').map(|(_, last)| last);
            last.is_none_or(|last| matches!(last, "localhost" | "local" | "internal" | "arpa"))
        }
        None => true,
    }
}

fn is_private(ip: IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => is_private_v4(ip),
        IpAddr::V6(ip) => is_private_v6(ip),
    }
}

fn is_private_v4(ip: Ipv4Addr) -> bool {
    // "This network", carrier NAT, protocol assignments, benchmarks, multicast and reserved.
    let special = matches!(
        ip.octets(),
        [0, ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18..20, ..] | [224..=255, ..]
    );
    special || ip.is_loopback() || ip.is_private() || ip.is_link_local()
}

fn is_private_v6(ip: Ipv6Addr) -> bool {
    let inner =
        |high: u16, low: u16| is_private_v4((u32::from(high) << 16 | u32::from(low)).into());
    match ip.segments() {
        // Mapped, NAT64 and 6to4 addresses stand for IPv4 ones.
        [0, 0, 0, 0, 0, 0xffff, high, low] | [0x64, 0xff9b, 0, 0, 0, 0, high, low] => {
            inner(high, low)
        }
        [0x2002, high, low, ..] => inner(high, low),
        [first, ..] => !(0x2000..0x4000).contains(&first),
    }
}
