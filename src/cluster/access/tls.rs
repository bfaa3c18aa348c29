//! Failures of TLS in words. rustls refuses some certificates that Go takes, so trying kubectl would show nothing.

use std::error::Error;

use anyhow::anyhow;
use rustls::{CertificateError, OtherError};

/// For a client that could not be built.
pub fn explain_own_certificate(error: &kube::Error) -> anyhow::Error {
    // rustls reports this as an invalid private key.
    if certificate_error(error).and_then(webpki_error) == Some(&webpki::Error::UnsupportedCertVersion) {
        return anyhow!(
            "the client certificate is X.509 version 1, which zonewise's TLS library does not take; \
             issue it again as version 3, by giving it an extension such as extendedKeyUsage=clientAuth"
        );
    }
    anyhow!("{}; check the certificates and the user", crate::one_line(error))
}

/// The fault and its cure, where a server's certificate is refused here and may not be by Go.
pub fn explain_server_certificate(error: &kube::Error) -> Option<&'static str> {
    match webpki_error(certificate_error(error)?)? {
        webpki::Error::CaUsedAsEndEntity => Some(
            "its certificate is marked as a certificate authority (CA:TRUE), which zonewise's TLS library \
             does not take from a server, even a trusted one; issue it again with basicConstraints=CA:FALSE. \
             It may stay self-signed",
        ),
        webpki::Error::UnsupportedCertVersion => Some(
            "its certificate is X.509 version 1, which zonewise's TLS library does not take; \
             issue it again as version 3, with a subjectAltName",
        ),
        _ => None,
    }
}

fn certificate_error(error: &kube::Error) -> Option<&CertificateError> {
    let causes = std::iter::successors(Some(error as &(dyn Error + 'static)), |&cause| {
        // An I/O error's `source` skips the error that it wraps.
        match cause.downcast_ref::<std::io::Error>() {
            Some(io) => Some(io.get_ref()?),
            None => cause.source(),
        }
    });
    match causes.filter_map(|cause| cause.downcast_ref()).next()? {
        rustls::Error::InvalidCertificate(error) => Some(error),
        _ => None,
    }
}

fn webpki_error(error: &CertificateError) -> Option<&webpki::Error> {
    match error {
        CertificateError::Other(OtherError(other)) => other.downcast_ref(),
        _ => None,
    }
}
