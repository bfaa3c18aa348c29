//! A TCP relay that is as slow as a VPN, and counts bytes.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

pub const BITS_A_SECOND: f64 = 50e6;
pub const ROUND_TRIP: Duration = Duration::from_millis(40);
const CHUNK: usize = 16 << 10;
/// Enough to keep the link full for a round trip.
const CHUNKS_IN_FLIGHT: usize = 64;

pub struct Link {
    address: SocketAddr,
    down: Arc<Lane>,
    _relay: JoinSet<Result<()>>,
}

/// One direction, which all connections share.
struct Lane {
    free_at: Mutex<Instant>,
    bytes: AtomicU64,
}

impl Link {
    pub async fn start(target: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let lane = || {
            Arc::new(Lane {
                free_at: Mutex::new(Instant::now()),
                bytes: AtomicU64::new(0),
            })
        };
        let (address, up, down) = (listener.local_addr()?, lane(), lane());
        let mut relay = JoinSet::new();
        relay.spawn(serve(listener, target, up, down.clone()));
        Ok(Self {
            address,
            down,
            _relay: relay,
        })
    }

    /// The flag that sends kubectl or zonewise through it.
    pub fn flag(&self) -> String {
        format!("--server=https://{}", self.address)
    }

    /// The megabytes that the server has sent since this was last asked.
    pub fn take_megabytes(&self) -> f64 {
        self.down.bytes.swap(0, Ordering::Relaxed) as f64 / 1e6
    }
}

async fn serve(listener: TcpListener, target: SocketAddr, up: Arc<Lane>, down: Arc<Lane>) -> Result<()> {
    let mut directions = JoinSet::new();
    loop {
        let (client, _) = listener.accept().await?;
        let server = TcpStream::connect(target).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
        directions.spawn(up.clone().carry(from_client, to_server));
        directions.spawn(down.clone().carry(from_server, to_client));
    }
}

impl Lane {
    async fn carry(self: Arc<Self>, mut from: OwnedReadHalf, mut to: OwnedWriteHalf) -> Result<()> {
        let (sender, mut in_flight) = mpsc::channel::<(Instant, Vec<u8>)>(CHUNKS_IN_FLIGHT);
        let send = async move {
            let mut chunk = vec![0; CHUNK];
            while let length @ 1.. = from.read(&mut chunk).await? {
                sender
                    .send((self.arrival_of(length), chunk[..length].to_vec()))
                    .await?;
            }
            anyhow::Ok(())
        };
        let receive = async {
            while let Some((arrival, chunk)) = in_flight.recv().await {
                sleep_until(arrival).await;
                to.write_all(&chunk).await?;
            }
            Ok(())
        };
        tokio::try_join!(send, receive).map(drop)
    }

    fn arrival_of(&self, bytes: usize) -> Instant {
        self.bytes.fetch_add(bytes as u64, Ordering::Relaxed);
        let mut free_at = self.free_at.lock().expect("no holder panics");
        *free_at = Instant::now().max(*free_at) + Duration::from_secs_f64(bytes as f64 * 8.0 / BITS_A_SECOND);
        *free_at + ROUND_TRIP / 2
    }
}
