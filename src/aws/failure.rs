use std::time::Duration;

use aws_sdk_ec2::error::{ProvideErrorMetadata, SdkError};

use super::Role;

/// Why a call failed, as far as it changes what to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Throttled,
    /// The IAM policy lacks the action.
    Denied,
    /// There are no credentials, AWS refuses them, or a role cannot be assumed.
    Credentials,
    /// The call named an instance that the account does not have.
    UnknownInstance,
    Other,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub cause: Cause,
    pub message: String,
}

impl Failure {
    pub fn junk() -> Self {
        Self {
            cause: Cause::Other,
            message: "the reply is not what EC2 sends".into(),
        }
    }

    pub fn timeout(after: Duration) -> Self {
        Self {
            cause: Cause::Other,
            message: format!("no reply within {} s", after.as_secs()),
        }
    }

    /// Whether the message has this instance ID in it.
    pub fn names(&self, id: &str) -> bool {
        self.message
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '-')
            .any(|word| word == id)
    }

    /// `role` is the one that the call was made under.
    pub(super) fn from_sdk<E>(error: &SdkError<E>, role: Option<&Role>) -> Self
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let message = match error.code() {
            Some(code) => format!("{code}: {}", error.message().unwrap_or_default()),
            None => crate::one_line(error),
        };
        let cause = match error.code() {
            Some("RequestLimitExceeded" | "Throttling") => Cause::Throttled,
            Some("UnauthorizedOperation" | "AccessDenied") => Cause::Denied,
            Some("AuthFailure" | "RequestExpired" | "ExpiredToken" | "InvalidClientTokenId") => {
                Cause::Credentials
            }
            Some("InvalidInstanceID.NotFound" | "InvalidInstanceID.Malformed") => Cause::UnknownInstance,
            // The SDK reports a failure to load credentials as one to send the request.
            None if message.contains("credential") => Cause::Credentials,
            _ => Cause::Other,
        };
        let message = match (cause, role) {
            (Cause::Credentials, Some(role)) if error.code().is_none() => role_failure(role, error),
            (Cause::Credentials, _) => format!(
                "{message}. Give zonewise working AWS credentials \
                 (IRSA, EKS Pod Identity, an instance profile or AWS_PROFILE), or use --zone-map"
            ),
            (Cause::Denied, _) => format!("{message}. Add the action to the IAM policy, or use --zone-map"),
            _ => message,
        };
        Self { cause, message }
    }
}

/// STS's own words are the last of a long chain of causes, whose others all speak of credentials.
fn role_failure(role: &Role, error: &(dyn std::error::Error + 'static)) -> String {
    let last_cause = std::iter::successors(Some(error), |cause| cause.source())
        .last()
        .unwrap_or(error);
    let cure = if last_cause.to_string().contains("AccessDenied") {
        ". It must trust the controller's own role, which needs sts:AssumeRole on it, and under EKS Pod Identity \
         sts:TagSession too. If it asks for an external ID, pass --external-id"
    } else {
        ""
    };
    format!("cannot assume the role {}: {last_cause}{cure}", role.arn)
}
