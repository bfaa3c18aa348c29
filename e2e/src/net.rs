//! Loopback ports, servers and requests.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

use anyhow::{Context, Result};
use axum::Router;
use axum::serve::ListenerExt;
use http_body_util::BodyExt;
use kube::client::Body;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// A free TCP port for another program to bind.
///
/// It lies below the ephemeral range, so no outgoing connection takes it while its server restarts.
/// Holding the UDP port of the same number keeps other harness processes from choosing it.
pub struct Port {
    address: SocketAddr,
    _claim: UdpSocket,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        let claim = |_| {
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, fastrand::u16(20_000..30_000)));
            let claim = UdpSocket::bind(address).ok()?;
            // A probe by `bind` could live on for a moment in a child that another thread is forking.
            std::net::TcpStream::connect(address).is_err().then_some(Self {
                address,
                _claim: claim,
            })
        };
        (0..1000).find_map(claim).context("no free port on loopback")
    }

    pub fn number(&self) -> u16 {
        self.address.port()
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn http_url(&self) -> String {
        format!("http://{}", self.address)
    }
}

/// An HTTP server on loopback, which stops accepting when dropped.
pub struct Server {
    address: SocketAddr,
    _task: JoinSet<std::io::Result<()>>,
}

impl Server {
    pub async fn start(router: Router) -> Result<Self> {
        let listener = listen().await?;
        let address = listener.local_addr()?;
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let mut task = JoinSet::new();
        task.spawn(axum::serve(listener, router).into_future());
        Ok(Self { address, _task: task })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

pub(crate) async fn listen() -> Result<TcpListener> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?)
}

/// The status and body of a plain HTTP GET.
pub(crate) async fn http_get(base_url: &str, path: &str) -> Result<(u16, String)> {
    let mut config = kube::Config::new(base_url.parse()?);
    // A 503 is an answer here.
    config.default_retry = false;
    let response = kube::Client::try_from(config)?
        .send(http::Request::get(path).body(Body::empty())?)
        .await?;
    let status = response.status().as_u16();
    let body = response.into_body().collect().await?.to_bytes();
    Ok((status, String::from_utf8_lossy(&body).into_owned()))
}
