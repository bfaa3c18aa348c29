//! The network's faults, in a TCP relay.

use std::net::SocketAddr;
use std::pin::pin;

use anyhow::Result;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Link {
    #[default]
    Up,
    Cut,
    Stalled,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Network {
    pub link: Link,
    /// Connections made in an earlier generation carry nothing more.
    pub generation: u32,
}

pub(super) async fn relay(listener: TcpListener, target: SocketAddr, network: watch::Receiver<Network>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        connections.spawn(carry(client, target, network.clone()));
    }
}

async fn carry(
    mut client: TcpStream,
    target: SocketAddr,
    mut network: watch::Receiver<Network>,
) -> Result<()> {
    let born_in = network.borrow().generation;
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut traffic = pin!(copy_bidirectional(&mut client, &mut server));
    loop {
        let Network { link, generation } = *network.borrow_and_update();
        if link == Link::Cut {
            return Ok(());
        }
        tokio::select! {
            biased;
            changed = network.changed() => changed?,
            _ = &mut traffic, if link == Link::Up && generation == born_in => return Ok(()),
        }
    }
}
