//! Chooses a proxy as Go programs do.

use std::net::IpAddr;

use anyhow::{Context, Result};
use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;

/// `configured` is the kubeconfig's `proxy-url`, which holds for any server. `variable` reads the environment.
pub fn choose(
    configured: Option<&str>,
    server: &Uri,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Uri>> {
    let variable = |name: &str| {
        [name, &name.to_lowercase()]
            .into_iter()
            .filter_map(&variable)
            .find(|value| !value.is_empty())
    };
    let is_plain = server.scheme_str() == Some("http");
    let proxy = match configured.filter(|url| !url.is_empty()) {
        Some(url) => Some(url.to_owned()),
        None if is_loopback(server) || is_exempt(server, &variable("NO_PROXY").unwrap_or_default()) => None,
        None => variable(if is_plain { "HTTP_PROXY" } else { "HTTPS_PROXY" }),
    };
    let with_scheme = |url: String| {
        if url.contains("://") {
            url
        } else {
            format!("http://{url}")
        }
    };
    // It may hold a password, so it is not quoted.
    proxy
        .map(|url| with_scheme(url).parse().context("the proxy's address is no URL"))
        .transpose()
}

fn is_loopback(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default();
    host == "localhost"
        || host
            .trim_matches(['[', ']'])
            .parse::<IpAddr>()
            .is_ok_and(|address| address.is_loopback())
}

fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let port = server
        .port_u16()
        .unwrap_or(if server.scheme_str() == Some("http") {
            80
        } else {
            443
        });
    let port = format!(":{port}");
    // The matcher follows curl, which has neither ports nor `*.` in this list.
    let entries = no_proxy
        .split(',')
        .map(str::trim)
        .filter(|entry| !entry.is_empty())
        .map(|entry| {
            let entry = entry
                .strip_suffix(&port)
                .unwrap_or(entry)
                .trim_matches(['[', ']']);
            entry.strip_prefix("*.").unwrap_or(entry)
        });
    let entries: Vec<&str> = entries.collect();
    entries.contains(&"*")
        || Matcher::builder()
            .all("http://proxy")
            .no(entries.join(","))
            .build_lossy()
            .intercept(server)
            .is_none()
}

#[cfg(test)]
mod tests {
    use super::choose;

    fn proxy(configured: Option<&str>, server: &str, no_proxy: &str) -> Option<String> {
        let variable = |name: &str| match name {
            "https_proxy" => Some("proxy:3128".to_owned()),
            "NO_PROXY" => Some(no_proxy.to_owned()),
            _ => None,
        };
        choose(configured, &server.parse().unwrap(), variable)
            .unwrap()
            .map(|url| url.to_string())
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        let server = "https://api.eks.example:6443";
        for exempting in [
            "*",
            "other,api.eks.example,",
            " .example , ",
            "*.eks.example",
            "eks.example",
            "api.eks.example:6443",
        ] {
            assert_eq!(proxy(None, server, exempting), None, "{exempting}");
        }
        for other in [
            "",
            ",",
            "ks.example",
            "api.eks.example:443",
            "10.0.0.0/8",
            "not a host",
        ] {
            assert_eq!(
                proxy(None, server, other).as_deref(),
                Some("http://proxy:3128/"),
                "{other}"
            );
        }
        assert_eq!(proxy(None, "https://10.1.2.3", "10.0.0.0/8,"), None);
    }

    #[test]
    fn loopback_takes_only_the_kubeconfigs_own_proxy() {
        for server in [
            "https://127.0.0.1:6443",
            "https://localhost",
            "https://[::1]:6443",
        ] {
            assert_eq!(proxy(None, server, ""), None);
            assert_eq!(
                proxy(Some("socks5://jump:1080"), server, "*").as_deref(),
                Some("socks5://jump:1080/")
            );
        }
    }
}
