//! Which labels a node should have.
//!
//! [`locate`] says where a node is, from its provider ID, a zone table and what EC2 said of it.
//! [`assess`] compares that with the node's labels, under the [`Policy`] in force.
//!
//! ```
//! use zonewise_topology::labelling::{Evidence, Policy, assess, locate};
//! use zonewise_topology::{Style, Zone, ZoneTable, keys, model::Node};
//!
//! let node: Node = serde_json::from_str(r#"{"spec": {"providerID": "aws:///us-east-1a/i-0abc"}}"#)?;
//! let table = ZoneTable::from_iter([Zone::new("us-east-1a", "use1-az6")]);
//! let location = locate(&node, &table, &Evidence::Table);
//! let changes = assess(&node, &location, &table, Policy::Fill(Style::Name)).changes;
//! assert_eq!(changes, [(keys::ZONE, "us-east-1a".into()), (keys::ZONE_ID, "use1-az6".into())]);
//! # Ok::<(), serde_json::Error>(())
//! ```

mod assess;
mod locate;
mod policy;
mod survey;

pub use assess::{Assessment, NodeState, assess};
pub use locate::{Evidence, Location, Problem, Query, contradicts, locate, named_zone, region_of};
pub use policy::{Census, Policy};
pub use survey::{NodeRow, NodesReport, Survey};
pub use zonewise_model::Provider;
