//! Merges kubeconfig files, and picks a cluster and a user from them.
//!
//! kube's own loader stops at a missing file, an empty `current-context` and a `NO_PROXY` that Go accepts.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Config;
use kube::config::{AuthInfo, Cluster, Kubeconfig};
use secrecy::ExposeSecret;

use super::oidc::Store;
use super::proxy;
use crate::cluster::saved::text;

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
            let words = text::without_values(&error.to_string().lines().next().unwrap_or_default());
            anyhow!("no usable kubeconfig: {}: {words}", path.display())
        };
        let mut next = Kubeconfig::read_from(&path).map_err(unusable)?;
        drop_empty_fields(&mut next, &path);
        note_stores(&mut next, &path)?;
        merged = Some(Kubeconfig::merge(merged.unwrap_or_default(), next).map_err(unusable)?);
    }
    Ok(merged)
}

/// To kubectl, an empty field is an absent one.
fn drop_empty_fields(kubeconfig: &mut Kubeconfig, file: &Path) {
    // kube has already joined each path to the file's folder.
    let is_no_path = |path: &mut String| Some(Path::new(path)) == file.parent();
    kubeconfig.current_context.take_if(|name| name.is_empty());
    for cluster in kubeconfig
        .clusters
        .iter_mut()
        .flat_map(|named| &mut named.cluster)
    {
        cluster.certificate_authority.take_if(is_no_path);
        cluster.certificate_authority_data.take_if(|data| data.is_empty());
    }
    for user in kubeconfig
        .auth_infos
        .iter_mut()
        .flat_map(|named| &mut named.auth_info)
    {
        for path in [
            &mut user.token_file,
            &mut user.client_certificate,
            &mut user.client_key,
        ] {
            path.take_if(is_no_path);
        }
        for field in [
            &mut user.username,
            &mut user.client_certificate_data,
            &mut user.impersonate,
            &mut user.impersonate_uid,
        ] {
            field.take_if(|text| text.is_empty());
        }
        user.client_key_data.take_if(|key| key.expose_secret().is_empty());
    }
}

/// Refreshed tokens go back to the file that their user came from, which merging would forget.
fn note_stores(kubeconfig: &mut Kubeconfig, file: &Path) -> Result<()> {
    for named in &mut kubeconfig.auth_infos {
        if let Some(provider) = named
            .auth_info
            .as_mut()
            .and_then(|user| user.auth_provider.as_mut())
        {
            let store = Store {
                file: file.to_owned(),
                user: named.name.clone(),
            };
            store.note_in(provider)?;
        }
    }
    Ok(())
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
    // kubectl passes over a key that has no certificate.
    if user.client_certificate.is_none() && user.client_certificate_data.is_none() {
        user.client_key = None;
        user.client_key_data = None;
    }
    config.auth_info = user;
    Ok(config)
}

fn authorities(cluster: &Cluster) -> Result<Option<Vec<Vec<u8>>>> {
    let bundle = match (
        &cluster.certificate_authority_data,
        &cluster.certificate_authority,
    ) {
        (Some(data), _) => {
            let data: String = data.split_whitespace().collect();
            BASE64_STANDARD
                .decode(data)
                .context("certificate-authority-data is not base64")?
        }
        (None, Some(path)) => std::fs::read(path).context(path.clone())?,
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
