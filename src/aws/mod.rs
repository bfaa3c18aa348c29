//! The only place that sees the AWS SDK.

mod failure;

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::imds::region::ImdsRegionProvider;
use aws_config::meta::region::{ProvideRegion, RegionProviderChain};
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region};
use aws_sdk_ec2::types::Filter;
use zonewise_topology::{Str, Zone, ZoneTable};

pub use failure::{Cause, Failure};

/// EC2 takes no more values than this in one request's filters.
pub const MOST_FILTER_VALUES: usize = 200;

/// The region in the environment or the profile.
pub async fn configured_region() -> Option<String> {
    let chain = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new());
    Some(chain.or_else(ProfileFileRegionProvider::new()).region().await?.to_string())
}

/// The region in instance metadata, which pods often cannot reach.
pub async fn metadata_region() -> Option<String> {
    Some(ProvideRegion::region(&ImdsRegionProvider::builder().build()).await?.to_string())
}

/// Where EC2 says that an instance is.
pub struct Instance {
    pub id: Str,
    pub addresses: Vec<Str>,
    pub zone_name: Str,
    pub zone_id: Option<Str>,
}

/// EC2, as one account sees it.
#[derive(Clone)]
pub struct Ec2 {
    client: aws_sdk_ec2::Client,
    region: Str,
}

fn filter<'a>(name: &str, values: impl IntoIterator<Item = &'a str>) -> Filter {
    Filter::builder().name(name).set_values(Some(values.into_iter().map(String::from).collect())).build()
}

impl Ec2 {
    /// Makes no call: credentials load on first use. The caller sets timeouts and retries.
    pub async fn new(region: &str, role: Option<&str>) -> Self {
        let loader = aws_config::defaults(BehaviorVersion::latest()).region(Region::new(region.to_owned()));
        let shared = loader.retry_config(RetryConfig::disabled()).load().await;
        let mut config = aws_sdk_ec2::config::Builder::from(&shared);
        if let Some(role) = role {
            config = config.credentials_provider(
                AssumeRoleProvider::builder(role).session_name("zonewise").configure(&shared).build().await,
            );
        }
        Self { client: aws_sdk_ec2::Client::from_conf(config.build()), region: region.into() }
    }

    /// Every zone of the region, opted in or not.
    pub async fn zones(&self) -> Result<ZoneTable, Failure> {
        let reply = self.client.describe_availability_zones().all_availability_zones(true).send().await?;
        let zones = reply.availability_zones().iter().filter_map(|zone| {
            let region = zone.region_name().map_or_else(|| self.region.clone(), Str::from);
            Some(Zone { region: Some(region), ..Zone::new(zone.zone_name()?, zone.zone_id()?) })
        });
        let table: ZoneTable = zones.filter(Zone::is_well_formed).collect();
        if table.is_empty() { Err(Failure::junk()) } else { Ok(table) }
    }

    /// Those of `ids` that this account owns. A filter, as `InstanceIds` fails whole on one unknown ID.
    pub async fn instances(&self, ids: &[Str]) -> Result<Vec<Instance>, Failure> {
        self.describe(vec![filter("instance-id", ids.iter().map(Str::as_str))]).await
    }

    /// The running instances in `vpcs` that have one of `addresses`.
    pub async fn instances_at(&self, addresses: &[Str], vpcs: &[String]) -> Result<Vec<Instance>, Failure> {
        self.describe(vec![
            filter("vpc-id", vpcs.iter().map(String::as_str)),
            filter("private-ip-address", addresses.iter().map(Str::as_str)),
            filter("instance-state-name", ["running"]),
        ])
        .await
    }

    async fn describe(&self, filters: Vec<Filter>) -> Result<Vec<Instance>, Failure> {
        let request =
            self.client.describe_instances().set_filters(Some(filters)).include_managed_resources(true);
        let (mut pages, mut instances) = (request.into_paginator().send(), Vec::new());
        while let Some(page) = pages.try_next().await? {
            // Even an empty answer has the list. Without it, "not found" would be a guess.
            let reservations = page.reservations.ok_or_else(Failure::junk)?;
            for instance in reservations.iter().flat_map(|reservation| reservation.instances()) {
                instances.push(Instance::new(instance).ok_or_else(Failure::junk)?);
            }
        }
        Ok(instances)
    }
}

impl Instance {
    fn new(instance: &aws_sdk_ec2::types::Instance) -> Option<Self> {
        let placement = instance.placement()?;
        let secondary =
            instance.network_interfaces().iter().flat_map(|interface| interface.private_ip_addresses());
        let addresses = instance
            .private_ip_address()
            .into_iter()
            .chain(secondary.filter_map(|one| one.private_ip_address()));
        Some(Self {
            id: instance.instance_id()?.into(),
            addresses: addresses.map(Str::from).collect(),
            zone_name: placement.availability_zone()?.into(),
            zone_id: placement.availability_zone_id().map(Str::from),
        })
    }
}
