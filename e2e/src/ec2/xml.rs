//! The replies of EC2 and STS.

use super::accounts::{REGION_NAME, Zone, role_arn, session_key};
use super::{Instance, Operation};

fn ec2_reply(operation: &str, body: &str) -> String {
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\
         <{operation}Response xmlns=\"http://ec2.amazonaws.com/doc/2016-11-15/\">\
         <requestId>stand-in</requestId>{body}</{operation}Response>"
    )
}

pub(super) fn zones<'a>(zones: impl Iterator<Item = &'a Zone>) -> String {
    let item = |zone: &Zone| {
        let (Zone { name, id, .. }, kind) = (zone, zone.kind());
        format!(
            "<item><zoneName>{name}</zoneName><zoneId>{id}</zoneId><zoneType>{kind}</zoneType>\
             <regionName>{REGION_NAME}</regionName><zoneState>available</zoneState></item>"
        )
    };
    let items: String = zones.map(item).collect();
    ec2_reply(
        "DescribeAvailabilityZones",
        &format!("<availabilityZoneInfo>{items}</availabilityZoneInfo>"),
    )
}

/// `Placement` has no zone ID here, as EC2 does not promise one.
pub(super) fn instances<'a>(instances: impl Iterator<Item = &'a Instance>, next: Option<usize>) -> String {
    let reservation = |instance: &Instance| {
        let Instance {
            id,
            account,
            zone,
            vpc,
            address,
            state,
            ..
        } = instance;
        let item = |element: &str, value: &str| format!("<item><{element}>{value}</{element}></item>");
        let ipv4: String = instance
            .ipv4()
            .map(|address| item("privateIpAddress", address))
            .collect();
        let ipv6: String = instance
            .ipv6()
            .map(|address| item("ipv6Address", address))
            .collect();
        format!(
            "<item><ownerId>{account}</ownerId><instancesSet><item><instanceId>{id}</instanceId>\
             <instanceState><name>{state}</name></instanceState>\
             <placement><availabilityZone>{zone}</availabilityZone></placement>\
             <vpcId>{vpc}</vpcId><privateIpAddress>{address}</privateIpAddress>\
             <networkInterfaceSet><item><privateIpAddressesSet>{ipv4}</privateIpAddressesSet>\
             <ipv6AddressesSet>{ipv6}</ipv6AddressesSet></item></networkInterfaceSet></item></instancesSet></item>"
        )
    };
    let reservations: String = instances.map(reservation).collect();
    let token = next
        .map(|next| format!("<nextToken>{next}</nextToken>"))
        .unwrap_or_default();
    ec2_reply(
        "DescribeInstances",
        &format!("<reservationSet>{reservations}</reservationSet>{token}"),
    )
}

pub(super) fn session(operation: Operation, account: &str) -> String {
    let (key, arn) = (session_key(account), role_arn(account));
    format!(
        "<{operation:?}Response xmlns=\"https://sts.amazonaws.com/doc/2011-06-15/\"><{operation:?}Result>\
         <Credentials><AccessKeyId>{key}</AccessKeyId><SecretAccessKey>dummy</SecretAccessKey>\
         <SessionToken>dummy</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration></Credentials>\
         <AssumedRoleUser><AssumedRoleId>stand-in</AssumedRoleId><Arn>{arn}</Arn></AssumedRoleUser>\
         </{operation:?}Result></{operation:?}Response>"
    )
}

fn error(code: &str, message: &str) -> String {
    format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>")
}

pub(super) fn ec2_error(code: &str, message: &str) -> String {
    format!(
        "<Response><Errors>{}</Errors><RequestID>stand-in</RequestID></Response>",
        error(code, message)
    )
}

pub(super) fn sts_error(code: &str, message: &str) -> String {
    format!(
        "<ErrorResponse>{}<RequestId>stand-in</RequestId></ErrorResponse>",
        error(code, message)
    )
}
