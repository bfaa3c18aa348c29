//! The only place that sees the AWS SDK.

mod failure;

use std::net::IpAddr;

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::imds::region::ImdsRegionProvider;
use aws_config::meta::region::{ProvideRegion, RegionProviderChain};
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::retry::RetryConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region};
use aws_sdk_ec2::operation::describe_instances::builders::DescribeInstancesFluentBuilder;
use aws_sdk_ec2::types::Filter;
use zonewise_model::{Str, Zone, ZoneTable};

pub use failure::{Cause, Failure};

/// EC2 takes no more values than this in one request's filters.
pub const MOST_FILTER_VALUES: usize = 200;

/// The region in the environment or the profile.
pub async fn configured_region() -> Option<String> {
    let chain = RegionProviderChain::first_try(EnvironmentVariableRegionProvider::new());
    Some(
        chain
            .or_else(ProfileFileRegionProvider::new())
            .region()
            .await?
            .to_string(),
    )
}

/// The region in instance metadata, which pods often cannot reach.
pub async fn metadata_region() -> Option<String> {
    Some(
        ProvideRegion::region(&ImdsRegionProvider::builder().build())
            .await?
            .to_string(),
    )
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::IntoStaticStr)]
pub enum Operation {
    DescribeAvailabilityZones,
    DescribeInstances,
}

/// A role in another account.
#[derive(Clone, Debug)]
pub struct Role {
    pub arn: Str,
    pub external_id: Option<String>,
}

/// Where EC2 says that an instance is.
#[derive(Clone, Debug)]
pub struct Instance {
    pub id: Str,
    pub addresses: Vec<IpAddr>,
    pub zone_name: Str,
    pub zone_id: Option<Str>,
}

/// EC2, as one account sees it.
#[derive(Clone)]
pub struct Ec2 {
    client: aws_sdk_ec2::Client,
    region: Str,
    role: Option<Role>,
}

fn filter(name: &str, values: &[impl ToString]) -> Filter {
    Filter::builder()
        .name(name)
        .set_values(Some(strings(values)))
        .build()
}

fn strings(values: &[impl ToString]) -> Vec<String> {
    values.iter().map(ToString::to_string).collect()
}

impl Ec2 {
    /// Makes no call: credentials load on first use. The caller sets timeouts and retries.
    pub async fn new(region: &str, role: Option<Role>) -> Self {
        let loader = aws_config::defaults(BehaviorVersion::latest()).region(Region::new(region.to_owned()));
        let shared = loader.retry_config(RetryConfig::disabled()).load().await;
        let mut config = aws_sdk_ec2::config::Builder::from(&shared);
        if let Some(role) = &role {
            let mut provider = AssumeRoleProvider::builder(role.arn.as_str()).session_name("zonewise");
            if let Some(external_id) = &role.external_id {
                provider = provider.external_id(external_id);
            }
            config = config.credentials_provider(provider.configure(&shared).build().await);
        }
        Self {
            client: aws_sdk_ec2::Client::from_conf(config.build()),
            region: region.into(),
            role,
        }
    }

    pub async fn with_new_credentials(self) -> Self {
        Self::new(&self.region, self.role).await
    }

    /// Every zone of the region, opted in or not.
    pub async fn zones(&self) -> Result<ZoneTable, Failure> {
        let reply = self
            .client
            .describe_availability_zones()
            .all_availability_zones(true)
            .send()
            .await;
        let reply = reply.map_err(|error| Failure::from_sdk(&error, self.role.as_ref()))?;
        let zones = reply.availability_zones().iter().filter_map(|zone| {
            let region = zone.region_name().map_or_else(|| self.region.clone(), Str::from);
            Some(Zone {
                region: Some(region),
                ..Zone::new(zone.zone_name()?, zone.zone_id()?)
            })
        });
        let table: ZoneTable = zones.filter(Zone::is_well_formed).collect();
        if table.is_empty() {
            Err(Failure::junk())
        } else {
            Ok(table)
        }
    }

    /// Those of `ids` that this account owns, in one call. It fails while any zone is disrupted.
    pub async fn instances_by_filter(&self, ids: &[Str]) -> Result<Vec<Instance>, Failure> {
        self.describe(
            self.client
                .describe_instances()
                .filters(filter("instance-id", ids)),
        )
        .await
    }

    /// All of `ids`. It fails if one is unknown or in a disrupted zone, whatever the other zones' state.
    pub async fn instances_by_id(&self, ids: &[Str]) -> Result<Vec<Instance>, Failure> {
        let request = self.client.describe_instances();
        self.describe(request.set_instance_ids(Some(strings(ids)))).await
    }

    /// The running instances in `vpcs` that have one of `addresses`, which are all IPv4 or all IPv6.
    pub async fn instances_at(&self, addresses: &[IpAddr], vpcs: &[Str]) -> Result<Vec<Instance>, Failure> {
        // Plain `private-ip-address` and `ipv6-address` speak of one address, and an instance may have more.
        let by_address = if addresses.iter().all(IpAddr::is_ipv4) {
            "network-interface.addresses.private-ip-address"
        } else {
            "network-interface.ipv6-addresses.ipv6-address"
        };
        let filters = vec![
            filter("vpc-id", vpcs),
            filter(by_address, addresses),
            filter("instance-state-name", &["running"]),
        ];
        self.describe(self.client.describe_instances().set_filters(Some(filters)))
            .await
    }

    async fn describe(&self, request: DescribeInstancesFluentBuilder) -> Result<Vec<Instance>, Failure> {
        let mut pages = request.include_managed_resources(true).into_paginator().send();
        let mut instances = Vec::new();
        while let Some(page) = pages.next().await {
            let page = page.map_err(|error| Failure::from_sdk(&error, self.role.as_ref()))?;
            // Even an empty answer has the list. Without it, "not found" would be a guess.
            let reservations = page.reservations.ok_or_else(Failure::junk)?;
            for instance in reservations
                .iter()
                .flat_map(|reservation| reservation.instances())
            {
                instances.push(Instance::new(instance).ok_or_else(Failure::junk)?);
            }
        }
        Ok(instances)
    }
}

impl Instance {
    fn new(instance: &aws_sdk_ec2::types::Instance) -> Option<Self> {
        let mut addresses = vec![instance.private_ip_address(), instance.ipv6_address()];
        for interface in instance.network_interfaces() {
            addresses.extend(
                interface
                    .private_ip_addresses()
                    .iter()
                    .map(|one| one.private_ip_address()),
            );
            addresses.extend(interface.ipv6_addresses().iter().map(|one| one.ipv6_address()));
        }
        let placement = instance.placement()?;
        Some(Self {
            id: instance.instance_id()?.into(),
            addresses: addresses
                .into_iter()
                .filter_map(|address| address?.parse().ok())
                .collect(),
            zone_name: placement.availability_zone()?.into(),
            zone_id: placement.availability_zone_id().map(Str::from),
        })
    }
}
