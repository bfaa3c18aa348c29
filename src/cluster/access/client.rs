//! The client, and its failures in words.

use std::time::Duration;

use anyhow::{Result, anyhow};
use http::HeaderValue;
use http::header::USER_AGENT;
use kube::{Client, Config};

/// A client that gives up on a connection after `patience` of silence. kube's default is never.
pub fn client(mut config: Config, patience: Duration) -> Result<Client> {
    config.connect_timeout = Some(patience.min(Duration::from_secs(10)));
    config.read_timeout = Some(patience);
    config.write_timeout = Some(patience);
    config.reset_reader_on_write = true;
    config.headers.push((
        USER_AGENT,
        HeaderValue::from_static(concat!("zonewise/", env!("CARGO_PKG_VERSION"))),
    ));
    Client::try_from(config).map_err(|error| {
        // rustls reports this as an invalid private key.
        if format!("{error:?}").contains("UnsupportedCertVersion") {
            return anyhow!(
                "the client certificate is X.509 version 1, which zonewise's TLS library does not take; \
                 issue it again as version 3, by giving it an extension such as extendedKeyUsage=clientAuth"
            );
        }
        anyhow!(
            "cannot set up the connection ({}); check the certificates and the user",
            crate::one_line(&error)
        )
    })
}

/// The HTTP status of a failed call, if it got one.
pub fn status(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// A failed call in one line, with its cure.
pub fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) if status.code == 401 => {
            "the API server refused the credentials; log in again".into()
        }
        kube::Error::Api(status) if status.code == 403 => {
            format!("{}; grant that right with RBAC", status.message)
        }
        kube::Error::Api(status) => format!("{} (HTTP {})", status.message, status.code),
        other => format!(
            "no connection to the API server ({}); check that `kubectl get nodes` works",
            crate::one_line(other)
        ),
    }
}
