//! A stand-in for EC2, STS and the sources of credentials, that the real AWS SDK talks to, and that can be made to misbehave.

mod accounts;
mod query;
mod sign_in;
mod xml;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Result;
use axum::routing::post;

use crate::Server;
use accounts::Zone;
pub use accounts::{HOME, OTHER, REGION_NAME, role_arn, zone_id, zone_map};
pub use sign_in::POD_IDENTITY_PATH;

#[derive(Clone, Debug)]
pub struct Instance {
    pub id: String,
    pub account: &'static str,
    pub zone: String,
    pub vpc: String,
    /// The primary private IPv4 address.
    pub address: String,
    /// Secondary IPv4 addresses, and IPv6 ones.
    pub other_addresses: Vec<String>,
    pub state: &'static str,
}

impl Instance {
    fn ipv4(&self) -> impl Iterator<Item = &str> {
        let all = [&self.address].into_iter().chain(&self.other_addresses);
        all.map(String::as_str).filter(|address| !address.contains(':'))
    }

    fn ipv6(&self) -> impl Iterator<Item = &str> {
        self.other_addresses
            .iter()
            .map(String::as_str)
            .filter(|address| address.contains(':'))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    DescribeAvailabilityZones,
    DescribeInstances,
    AssumeRole,
    AssumeRoleWithWebIdentity,
}

impl Operation {
    const ALL: [Self; 4] = [
        Self::DescribeAvailabilityZones,
        Self::DescribeInstances,
        Self::AssumeRole,
        Self::AssumeRoleWithWebIdentity,
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    InternalError,
    Throttle,
    Deny,
    /// The request is never answered, not even after [`Ec2::recover`].
    Hang,
    /// Status 200, with a web page or a cut-off reply by turns.
    Junk,
    ExpiredCredentials,
}

#[derive(Default)]
struct Cloud {
    zones: Vec<Zone>,
    instances: BTreeMap<String, Instance>,
    lag: Duration,
    page_size: Option<usize>,
    faults: HashMap<Operation, Fault>,
    /// One for each of the next DescribeInstances calls.
    passing_faults: Vec<Fault>,
    disrupted_zone: Option<&'static str>,
    external_id: Option<&'static str>,
    /// The service account token that signs a pod in.
    token: Option<&'static str>,
    sign_ins: usize,
    calls: HashMap<Operation, usize>,
    asked_about: Vec<String>,
}

impl Cloud {
    /// Says whether the token is the trusted one.
    fn sign_in(&mut self, token: Option<&str>) -> bool {
        let is_trusted = token.is_some() && token == self.token;
        self.sign_ins += usize::from(is_trusted);
        is_trusted
    }

    fn take_fault(&mut self, operation: Operation) -> Option<Fault> {
        let passing = self
            .passing_faults
            .pop_if(|_| operation == Operation::DescribeInstances);
        passing.or(self.faults.get(&operation).copied())
    }
}

#[derive(Clone)]
struct SharedCloud(Arc<Mutex<Cloud>>);

impl SharedCloud {
    fn lock(&self) -> MutexGuard<'_, Cloud> {
        self.0.lock().expect("no holder panics")
    }
}

/// One region with the accounts [`HOME`] and [`OTHER`]. Callers are in the first until they assume a role.
pub struct Ec2 {
    cloud: SharedCloud,
    server: Server,
}

impl Ec2 {
    pub async fn start() -> Result<Self> {
        let cloud = SharedCloud(Arc::new(Mutex::new(Cloud {
            zones: accounts::zones(),
            ..Cloud::default()
        })));
        let server = Server::start(
            sign_in::routes()
                .route("/", post(query::serve))
                .with_state(cloud.clone()),
        )
        .await?;
        Ok(Self { cloud, server })
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    pub fn launch(&self, instance: Instance) {
        self.cloud.lock().instances.insert(instance.id.clone(), instance);
    }

    /// Forgets an instance, as EC2 does some time after its end.
    pub fn terminate(&self, id: &str) {
        self.cloud.lock().instances.remove(id);
    }

    pub fn add_zone(&self, account: &'static str, name: &'static str, id: &'static str) {
        self.cloud.lock().zones.push(Zone { account, name, id });
    }

    /// Delays every answer.
    pub fn set_lag(&self, lag: Duration) {
        self.cloud.lock().lag = lag;
    }

    /// Cuts pages shorter than the caller asked, as EC2 may.
    pub fn set_page_size(&self, instances: usize) {
        self.cloud.lock().page_size = Some(instances);
    }

    pub fn fail(&self, operation: Operation, fault: Fault) {
        self.cloud.lock().faults.insert(operation, fault);
    }

    /// Fails only the next `count` DescribeInstances calls.
    pub fn fail_next_lookups(&self, count: usize, fault: Fault) {
        self.cloud.lock().passing_faults = vec![fault; count];
    }

    pub fn fail_all(&self, fault: Fault) {
        self.cloud.lock().faults = Operation::ALL.map(|operation| (operation, fault)).into();
    }

    /// Fails DescribeInstances calls that name an instance in the zone with this name, or name none at all.
    pub fn disrupt(&self, zone: &'static str) {
        self.cloud.lock().disrupted_zone = Some(zone);
    }

    /// Lets roles be assumed only with this external ID.
    pub fn require_external_id(&self, external_id: &'static str) {
        self.cloud.lock().external_id = Some(external_id);
    }

    /// Lets IRSA and Pod Identity sign in with this token, and no other.
    pub fn trust_token(&self, token: &'static str) {
        self.cloud.lock().token = Some(token);
    }

    pub fn recover(&self) {
        let mut cloud = self.cloud.lock();
        cloud.faults.clear();
        cloud.disrupted_zone = None;
    }

    /// How many requests arrived, failed ones included.
    pub fn calls(&self, operation: Operation) -> usize {
        self.cloud.lock().calls.get(&operation).copied().unwrap_or(0)
    }

    /// How often IRSA, Pod Identity or instance metadata gave out credentials.
    pub fn sign_ins(&self) -> usize {
        self.cloud.lock().sign_ins
    }

    pub fn total_calls(&self) -> usize {
        self.cloud.lock().calls.values().sum()
    }

    /// The instance IDs in every answered query, with repeats. Further pages do not count again.
    pub fn asked_about(&self) -> Vec<String> {
        self.cloud.lock().asked_about.clone()
    }
}
