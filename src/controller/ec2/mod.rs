//! Makes the index's calls to EC2, in the account that each is for.

mod region;

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::{SetOnce, watch};
use tokio::time::timeout;
use zonewise_model::Str;
use zonewise_topology::labelling::Query;

use super::handle::IndexHandle;
use super::index::{Batch, Call, Input, LookupMethod};
use super::retry::Setbacks;
use super::telemetry::Metrics;
use crate::aws::{Cause, Ec2, Failure, Instance, Operation, Role};
pub use region::NoRegion;

/// A call that has been reported as timed out is listened to for this much longer.
const LATE_REPLY: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub struct AwsSettings {
    pub region: Option<String>,
    pub roles: Vec<Role>,
    pub vpcs: Vec<Str>,
}

#[derive(Clone)]
pub struct Accounts {
    settings: Arc<AwsSettings>,
    /// The controller's own account, then one for each role. Set once the region is known.
    clients: Arc<SetOnce<Vec<watch::Sender<Ec2>>>>,
    index: IndexHandle,
    metrics: Metrics,
    setbacks: Setbacks,
}

impl Accounts {
    pub fn new(settings: AwsSettings, index: IndexHandle, metrics: Metrics, setbacks: Setbacks) -> Self {
        Self {
            settings: Arc::new(settings),
            clients: Arc::default(),
            index,
            metrics,
            setbacks,
        }
    }

    /// Finds the region. Calls wait for this.
    pub async fn connect(&self, no_region: NoRegion) -> Result<()> {
        let region = region::find(self.settings.region.clone(), &self.index, no_region).await?;
        let mut clients = Vec::new();
        for role in std::iter::once(None).chain(self.settings.roles.iter().cloned().map(Some)) {
            clients.push(watch::Sender::new(Ec2::new(&region, role).await));
        }
        let _ = self.clients.set(clients);
        Ok(())
    }

    pub async fn describe_zones(self, call: Call) {
        let ec2 = self.client(call).await;
        self.perform(call, Operation::DescribeAvailabilityZones, ec2.zones(), |reply| {
            Input::Zones(call, reply)
        })
        .await;
    }

    pub async fn describe_instances(self, call: Call, batch: Batch) {
        let ec2 = self.client(call).await;
        let request = find(&ec2, &batch, &self.settings.vpcs);
        self.perform(call, Operation::DescribeInstances, request, |reply| {
            Input::Instances(call, batch.clone(), reply)
        })
        .await;
    }

    async fn client(&self, call: Call) -> Ec2 {
        self.clients.wait().await[call.account].borrow().clone()
    }

    async fn perform<T>(
        &self,
        call: Call,
        operation: Operation,
        request: impl Future<Output = Result<T, Failure>>,
        input: impl Fn(Result<T, Failure>) -> Input,
    ) {
        let mut request = pin!(request);
        let in_time = timeout(call.timeout, &mut request).await;
        let is_late = in_time.is_err();
        let reply = in_time.unwrap_or_else(|_| Err(Failure::timeout(call.timeout)));
        self.metrics
            .ec2_calls(operation, failure_in(&reply).map(|failure| failure.cause))
            .inc();
        if let Err(failure) = &reply {
            self.react_to(failure, call, operation).await;
        }
        self.index.apply(input(reply));
        if is_late
            && let Ok(reply) = timeout(LATE_REPLY, request).await
            && failure_in(&reply).is_none()
        {
            self.index.apply(input(reply));
        }
    }

    async fn react_to(&self, failure: &Failure, call: Call, operation: Operation) {
        let is_needed = operation == Operation::DescribeAvailabilityZones;
        let needs_a_person =
            failure.cause == Cause::Credentials || (failure.cause == Cause::Denied && is_needed);
        if call.account == 0 && needs_a_person {
            self.setbacks
                .report(format!("cannot call ec2:{operation}: {failure}"));
        }
        if failure.cause == Cause::Credentials {
            // The SDK would keep using credentials that it thinks are still good.
            let renewed = self.client(call).await.with_new_credentials().await;
            self.clients.wait().await[call.account].send_replace(renewed);
        }
    }
}

/// That an instance is unknown is an answer, though EC2 gives it as an error.
fn failure_in<T>(reply: &Result<T, Failure>) -> Option<&Failure> {
    reply
        .as_ref()
        .err()
        .filter(|failure| failure.cause != Cause::UnknownInstance)
}

async fn find(ec2: &Ec2, batch: &Batch, vpcs: &[Str]) -> Result<Vec<Instance>, Failure> {
    let mut ids: Vec<Str> = Vec::new();
    let mut addresses: Vec<IpAddr> = Vec::new();
    for (_, query) in &batch.queries {
        match query {
            Query::Instance(id) => ids.push(id.clone()),
            Query::Address(address) => addresses.push(*address),
        }
    }
    match batch.method {
        LookupMethod::IdFilter => ec2.instances_by_filter(&ids).await,
        LookupMethod::Ids(_) | LookupMethod::SuspectIds(_) => ec2.instances_by_id(&ids).await,
        LookupMethod::Ipv4Filter | LookupMethod::Ipv6Filter => ec2.instances_at(&addresses, vpcs).await,
    }
}
