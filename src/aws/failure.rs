use std::time::Duration;

use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};

/// Why a call failed, as far as it changes what to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Throttled,
    /// The IAM policy lacks the action.
    Denied,
    /// There are no credentials, or AWS refuses them.
    Credentials,
    Other,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub cause: Cause,
    message: String,
}

impl Failure {
    pub fn junk() -> Self {
        Self { cause: Cause::Other, message: "the reply is not what EC2 sends".into() }
    }

    pub fn timeout(after: Duration) -> Self {
        Self { cause: Cause::Other, message: format!("no reply within {} s", after.as_secs()) }
    }
}

impl<E: ProvideErrorMetadata + std::error::Error + 'static> From<SdkError<E>> for Failure {
    fn from(error: SdkError<E>) -> Self {
        let message = match error.code() {
            Some(code) => format!("{code}: {}", error.message().unwrap_or_default()),
            None => crate::one_line(&error),
        };
        let cause = match error.code() {
            Some("RequestLimitExceeded" | "Throttling") => Cause::Throttled,
            Some("UnauthorizedOperation" | "AccessDenied") => Cause::Denied,
            Some("AuthFailure" | "RequestExpired" | "ExpiredToken" | "InvalidClientTokenId") => {
                Cause::Credentials
            }
            // The SDK reports a failure to load credentials as one to send the request.
            None if message.contains("credential") => Cause::Credentials,
            _ => Cause::Other,
        };
        let cure = match cause {
            Cause::Credentials => {
                ". Give zonewise working AWS credentials (IRSA, EKS Pod Identity, an instance profile or AWS_PROFILE), or use --zone-map"
            }
            Cause::Denied => ". Add the action to the IAM policy, or use --zone-map",
            _ => "",
        };
        Self { cause, message: message + cure }
    }
}
