//! The fault tests mean something only if the proxy's faults really reach a client.

use std::time::Duration;

use anyhow::Result;
use tokio::time::timeout;
use zonewise_e2e::{Api, ControlPlane, Node, Proxy};

const PATIENCE: Duration = Duration::from_millis(500);

#[tokio::test]
async fn each_fault_of_the_proxy_reaches_its_client() -> Result<()> {
    let plane = ControlPlane::start().await?;
    plane
        .api
        .create_all((0..3).map(|index| Node::numbered(index).json()))
        .await?;
    let proxy = Proxy::start(plane.kubeconfig()).await?;
    let api = Api::connect(&proxy.kubeconfig()).await?;
    let list = || api.list("/api/v1/nodes");
    assert_eq!(list().await?.len(), 3);

    for silence in [Proxy::forget_connections, Proxy::hang, |proxy: &Proxy| {
        proxy.throttle(1)
    }] {
        silence(&proxy);
        assert!(timeout(PATIENCE, list()).await.is_err());
        proxy.restore();
        assert_eq!(list().await?.len(), 3);
    }

    proxy.cut();
    assert!(list().await.is_err());
    proxy.restore();

    proxy.expire_node_watches();
    assert_eq!(api.get("/api/v1/nodes?watch=true").await?["object"]["code"], 410);

    proxy.hold_later_pages(2);
    assert_eq!(list().await?.len(), 2);
    Ok(())
}
