use crate::Node;

/// What a node's `spec.providerID` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider<'a> {
    /// An EC2 instance.
    Instance {
        /// Its zone, where the provider ID has one.
        zone: Option<&'a str>,
        /// Such as `i-0abc`.
        id: &'a str,
    },
    /// Fargate or HyperPod: a zone's name or ID, and no instance to ask about.
    Zone(&'a str),
    /// None, k3s or RKE2: the node may be on EC2, but does not say.
    Silent,
    /// Another cloud, an on-premises node, or junk.
    Foreign,
}

fn is_instance_id(text: &str) -> bool {
    text.strip_prefix("i-")
        .is_some_and(|rest| !rest.is_empty() && rest.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-'))
}

impl<'a> Provider<'a> {
    /// Reads a provider ID.
    ///
    /// ```
    /// use zonewise_model::Provider;
    /// assert_eq!(Provider::parse("aws:////i-0abc"), Provider::Instance { zone: None, id: "i-0abc" });
    /// assert_eq!(Provider::parse("gce://project/zone/name"), Provider::Foreign);
    /// ```
    pub fn parse(provider_id: &'a str) -> Self {
        match provider_id.split_once("://") {
            Some(("aws", path)) => {
                match path
                    .split('/')
                    .filter(|part| !part.is_empty())
                    .collect::<Vec<_>>()[..]
                {
                    [id] if is_instance_id(id) => Self::Instance { zone: None, id },
                    [zone, id] if is_instance_id(id) => Self::Instance { zone: Some(zone), id },
                    [zone, _, _, ..] => Self::Zone(zone),
                    [zone, name] if name.starts_with("fargate-") => Self::Zone(zone),
                    _ => Self::Foreign,
                }
            }
            Some(("k3s" | "rke2", _)) => Self::Silent,
            None if provider_id.is_empty() => Self::Silent,
            None if is_instance_id(provider_id) => Self::Instance {
                zone: None,
                id: provider_id,
            },
            _ => Self::Foreign,
        }
    }

    pub fn of(node: &'a Node) -> Self {
        Self::parse(&node.spec.provider_id)
    }

    /// Whether the node is known to run on AWS.
    pub fn is_aws(self) -> bool {
        matches!(self, Self::Instance { .. } | Self::Zone(_))
    }
}
