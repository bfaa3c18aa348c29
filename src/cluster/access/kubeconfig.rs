//! Merges kubeconfig files, and picks a cluster and a user from them.
//!
//! kube's own loader stops at a missing file, an empty `current-context` and a `NO_PROXY` that Go accepts.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use k8s_openapi::ByteString;
use kube::Config;
use kube::config::{AuthInfo, Cluster, Kubeconfig};

use super::proxy;

/// Whether `KUBECONFIG` says where to look.
pub fn is_named() -> bool {
    env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty())
}

/// `None` where there is no file. Only the one that was given by flag has to exist.
pub fn read(given: Option<&Path>) -> Result<Option<Kubeconfig>> {
    let mut paths: Vec<PathBuf> = match (given, env::var_os("KUBECONFIG")) {
        (Some(path), _) => vec![path.to_owned()],
        (None, Some(paths)) if is_named() => env::split_paths(&paths).collect(),
        _ => Vec::from_iter(env::home_dir().map(|home| home.join(".kube").join("config"))),
    };
    paths.retain(|path| given.is_some() || path.exists());
    let mut merged = None;
    for path in paths {
        // The parser's message goes on to quote the file, which holds keys.
        let unusable = |error: kube::config::KubeconfigError| {
            anyhow!(
                "no usable kubeconfig: {}: {}",
                path.display(),
                error.to_string().lines().next().unwrap_or_default()
            )
        };
        let mut next = Kubeconfig::read_from(&path).map_err(unusable)?;
        next.current_context.take_if(|name| name.is_empty());
        merged = Some(Kubeconfig::merge(merged.unwrap_or_default(), next).map_err(unusable)?);
    }
    Ok(merged)
}

pub struct Chosen {
    pub cluster: Cluster,
    pub user: AuthInfo,
    pub namespace: Option<String>,
}

pub fn choose(
    kubeconfig: Kubeconfig,
    context: Option<&str>,
    cluster: Option<&str>,
    user: Option<&str>,
) -> Result<Chosen> {
    let Kubeconfig {
        contexts,
        clusters,
        auth_infos,
        current_context,
        ..
    } = kubeconfig;
    let context = match context.or(current_context.as_deref()) {
        Some(name) => {
            let found = contexts
                .into_iter()
                .find(|known| known.name == name)
                .and_then(|known| known.context);
            found.with_context(|| {
                format!("the kubeconfig has no context {name}; `kubectl config get-contexts` lists them")
            })?
        }
        None => Default::default(),
    };
    let cluster = match cluster
        .or(Some(context.cluster.as_str()))
        .filter(|name| !name.is_empty())
    {
        Some(name) => {
            let found = clusters
                .into_iter()
                .find(|known| known.name == name)
                .and_then(|known| known.cluster);
            found.with_context(|| format!("the kubeconfig has no cluster {name}"))?
        }
        None => Cluster::default(),
    };
    let find_user = |name: &str| {
        auth_infos
            .iter()
            .find(|known| known.name == name)
            .map(|known| known.auth_info.clone().unwrap_or_default())
    };
    let user = match user {
        Some(name) => find_user(name).with_context(|| format!("the kubeconfig has no user {name}"))?,
        None => context.user.as_deref().and_then(find_user).unwrap_or_default(),
    };
    Ok(Chosen {
        cluster,
        user,
        namespace: context.namespace.filter(|namespace| !namespace.is_empty()),
    })
}

pub fn config_for(cluster: &Cluster, mut user: AuthInfo) -> Result<Config> {
    let server = cluster
        .server
        .as_deref()
        .context("no context is current; pass --context or --server")?;
    let server = if server.contains("://") {
        server.to_owned()
    } else {
        format!("https://{server}")
    };
    let mut config = Config::new(server.parse().context("the server's address is no URL")?);
    config.root_cert = authorities(cluster)?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    config.tls_server_name = cluster.tls_server_name.clone().filter(|name| !name.is_empty());
    config.disable_compression = cluster.disable_compression.unwrap_or(false);
    config.proxy_url = proxy::choose(cluster.proxy_url.as_deref(), &config.cluster_url, |name| {
        env::var(name).ok()
    })?;
    if let Some(exec) = user.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some(cluster.try_into()?);
    }
    config.auth_info = user;
    Ok(config)
}

fn authorities(cluster: &Cluster) -> Result<Option<Vec<Vec<u8>>>> {
    let given = |field: &Option<String>| field.clone().filter(|text| !text.is_empty());
    let bundle = match (
        given(&cluster.certificate_authority_data),
        given(&cluster.certificate_authority),
    ) {
        (Some(data), _) => {
            let data: String = data.split_whitespace().collect();
            serde_json::from_value::<ByteString>(data.into())
                .context("certificate-authority-data is not base64")?
                .0
        }
        (None, Some(path)) => std::fs::read(&path).context(path)?,
        (None, None) => return Ok(None),
    };
    let blocks = pem::parse_many(bundle).context("the certificate authority is not PEM")?;
    Ok(Some(
        blocks
            .into_iter()
            .filter(|block| block.tag() == "CERTIFICATE")
            .map(pem::Pem::into_contents)
            .collect(),
    ))
}
