//! Server certificates that Go takes and rustls does not.

use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs::{self, sign::any_supported_type};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::sign::{CertifiedKey, SingleCertAndKey};
use zonewise_e2e::{ControlPlane, Zonewise};

/// Any key will do: a client judges the certificate before the signature.
async fn present(
    listener: TcpListener,
    certificate: CertificateDer<'static>,
    key: PrivateKeyDer<'_>,
) -> Result<()> {
    let identity = SingleCertAndKey::from(CertifiedKey::new(vec![certificate], any_supported_type(&key)?));
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(identity));
    let acceptor = TlsAcceptor::from(Arc::new(config));
    loop {
        let _refused = acceptor.accept(listener.accept().await?.0).await;
    }
}

#[tokio::test]
async fn a_server_certificate_that_rustls_refuses_is_named_as_the_cause() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let bundle = plane.ca_file().display().to_string();
    let authority = CertificateDer::pem_file_iter(&bundle)?.last();
    for (certificate, words) in [
        (authority.context("the bundle is empty")??, "CA:FALSE"),
        (
            CertificateDer::from_pem_slice(include_bytes!("version-1.crt"))?,
            "X.509 version 1",
        ),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("https://{}", listener.local_addr()?);
        let zonewise = Zonewise::offline()
            .env("NOMAD_ADDR", &url)
            .env("NOMAD_CACERT", &bundle);
        let connect = async {
            for arguments in [
                &["nodes", "--server", &url, "--certificate-authority", &bundle][..],
                &["explain", "--nomad"],
            ] {
                let output = zonewise.output(arguments).await?;
                output.assert_refused(words);
                assert!(!output.stderr.contains("check that"), "{}", output.stderr);
            }
            anyhow::Ok(())
        };
        let key = PrivateKeyDer::from_pem_file(plane.service_account_key())?;
        tokio::select! {
            ended = present(listener, certificate, key) => ended?,
            refused = connect => refused?,
        }
    }
    Ok(())
}
