//! Answers requests in AWS's query protocol.

use std::collections::HashMap;

use axum::Form;
use axum::extract::State;
use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};

use super::accounts::{HOME, OTHER, role_arn, session_key};
use super::{Cloud, Fault, Instance, Operation, SharedCloud, xml};

const MAX_FILTER_VALUES: usize = 200;
const MAX_PAGE: usize = 1000;

type Parameters = HashMap<String, String>;
type Reply = (StatusCode, String);

/// An HTTP status, an AWS error code and a message.
struct Refusal(u16, &'static str, &'static str);

pub(super) async fn serve(
    State(cloud): State<SharedCloud>,
    headers: HeaderMap,
    Form(parameters): Form<Parameters>,
) -> Reply {
    let is_asked = |operation: &Operation| parameters.get("Action") == Some(&format!("{operation:?}"));
    let Some(operation) = Operation::ALL.into_iter().find(is_asked) else {
        return (
            StatusCode::BAD_REQUEST,
            xml::ec2_error("InvalidAction", "The action is not valid."),
        );
    };
    let (lag, fault, call) = {
        let mut cloud = cloud.lock();
        *cloud.calls.entry(operation).or_default() += 1;
        (cloud.lag, cloud.take_fault(operation), cloud.calls[&operation])
    };
    if !lag.is_zero() {
        tokio::time::sleep(lag).await;
    }

    let is_sts = matches!(
        operation,
        Operation::AssumeRole | Operation::AssumeRoleWithWebIdentity
    );
    let answer = match fault {
        None => cloud.lock().answer(operation, account_of(&headers), &parameters),
        Some(Fault::Hang) => std::future::pending().await,
        Some(Fault::Junk) if call.is_multiple_of(2) => {
            Ok("<html><body>Sign in to continue</body></html>".to_owned())
        }
        Some(Fault::Junk) => Ok(format!("<{operation:?}Response><requestId>4f1")),
        Some(Fault::InternalError) => Err(INTERNAL_ERROR),
        Some(Fault::Throttle) if is_sts => Err(Refusal(400, "Throttling", "Rate exceeded")),
        Some(Fault::Throttle) => Err(Refusal(503, "RequestLimitExceeded", "Request limit exceeded.")),
        Some(Fault::Deny) if is_sts => Err(NOT_ASSUMABLE),
        Some(Fault::Deny) => Err(Refusal(
            403,
            "UnauthorizedOperation",
            "You are not authorized to do this.",
        )),
        Some(Fault::ExpiredCredentials) if is_sts => {
            Err(Refusal(403, "ExpiredToken", "The token has expired."))
        }
        Some(Fault::ExpiredCredentials) => Err(Refusal(400, "RequestExpired", "Request has expired.")),
    };
    match answer {
        Ok(body) => (StatusCode::OK, body),
        Err(Refusal(status, code, message)) => (
            StatusCode::from_u16(status).expect("refusals have valid statuses"),
            if is_sts {
                xml::sts_error(code, message)
            } else {
                xml::ec2_error(code, message)
            },
        ),
    }
}

const INTERNAL_ERROR: Refusal = Refusal(500, "InternalError", "An internal error has occurred.");
const NOT_ASSUMABLE: Refusal = Refusal(403, "AccessDenied", "Not authorized to perform sts:AssumeRole.");

/// The signature names its access key, which is all that the stand-in looks at.
fn account_of(headers: &HeaderMap) -> &'static str {
    let signature = headers
        .get(AUTHORIZATION)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    if signature.contains(&session_key(OTHER)) {
        OTHER
    } else {
        HOME
    }
}

/// The values of `PREFIX.1`, `PREFIX.2` and so on.
fn numbered<'a>(parameters: &'a Parameters, prefix: &str) -> Vec<&'a str> {
    (1..)
        .map_while(|index| parameters.get(&format!("{prefix}.{index}")))
        .map(String::as_str)
        .collect()
}

struct Filter<'a> {
    name: &'a str,
    field: fn(&Instance) -> Vec<&str>,
    values: Vec<&'a str>,
}

fn filters(parameters: &Parameters) -> Result<Vec<Filter<'_>>, Refusal> {
    let names = (1..).map_while(|index| Some((index, parameters.get(&format!("Filter.{index}.Name"))?)));
    names
        .map(|(index, name)| {
            let field: fn(&Instance) -> Vec<&str> = match name.as_str() {
                "instance-id" => |instance| vec![&instance.id],
                "vpc-id" => |instance| vec![&instance.vpc],
                "private-ip-address" => |instance| vec![&instance.address],
                "network-interface.addresses.private-ip-address" => |instance| instance.ipv4().collect(),
                "ipv6-address" => |instance| instance.ipv6().take(1).collect(),
                "network-interface.ipv6-addresses.ipv6-address" => |instance| instance.ipv6().collect(),
                "instance-state-name" => |instance| vec![instance.state],
                _ => return Err(Refusal(400, "InvalidParameterValue", "The filter is invalid.")),
            };
            Ok(Filter {
                name,
                field,
                values: numbered(parameters, &format!("Filter.{index}.Value")),
            })
        })
        .collect()
}

impl Cloud {
    fn answer(
        &mut self,
        operation: Operation,
        account: &str,
        parameters: &Parameters,
    ) -> Result<String, Refusal> {
        match operation {
            Operation::DescribeAvailabilityZones => {
                let all = parameters
                    .get("AllAvailabilityZones")
                    .is_some_and(|all| all == "true");
                Ok(xml::zones(self.zones.iter().filter(|zone| {
                    zone.account == account && (all || zone.is_ordinary())
                })))
            }
            Operation::DescribeInstances => self.describe_instances(account, parameters),
            Operation::AssumeRole if parameters.get("ExternalId").map(String::as_str) != self.external_id => {
                Err(NOT_ASSUMABLE)
            }
            Operation::AssumeRole | Operation::AssumeRoleWithWebIdentity => {
                let token = parameters.get("WebIdentityToken").map(String::as_str);
                if operation == Operation::AssumeRoleWithWebIdentity && !self.sign_in(token) {
                    return Err(Refusal(400, "InvalidIdentityToken", "The token is not valid."));
                }
                let is_asked = |account: &&str| parameters.get("RoleArn") == Some(&role_arn(account));
                [HOME, OTHER]
                    .into_iter()
                    .find(is_asked)
                    .map(|account| xml::session(operation, account))
                    .ok_or(NOT_ASSUMABLE)
            }
        }
    }

    fn check_named(&self, account: &str, ids: &[&str]) -> Result<(), Refusal> {
        if ids.is_empty() && self.disrupted_zone.is_some() {
            return Err(INTERNAL_ERROR);
        }
        for id in ids {
            match self
                .instances
                .get(*id)
                .filter(|instance| instance.account == account)
            {
                None => {
                    return Err(Refusal(
                        400,
                        "InvalidInstanceID.NotFound",
                        "An instance ID does not exist.",
                    ));
                }
                Some(instance) if Some(instance.zone.as_str()) == self.disrupted_zone => {
                    return Err(INTERNAL_ERROR);
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn describe_instances(&mut self, account: &str, parameters: &Parameters) -> Result<String, Refusal> {
        let filters = filters(parameters)?;
        if filters.iter().map(|filter| filter.values.len()).sum::<usize>() > MAX_FILTER_VALUES {
            return Err(Refusal(
                400,
                "FilterLimitExceeded",
                "A call takes at most 200 filter values.",
            ));
        }
        let number = |name| parameters.get(name).and_then(|text| text.parse::<usize>().ok());
        let start = number("NextToken").unwrap_or(0);
        let size = [number("MaxResults"), self.page_size]
            .into_iter()
            .flatten()
            .fold(MAX_PAGE, usize::min);

        let named = numbered(parameters, "InstanceId");
        self.check_named(account, &named)?;
        let by_filter = filters
            .iter()
            .find(|filter| filter.name == "instance-id")
            .map(|filter| &filter.values);
        let ids = by_filter.or((!named.is_empty()).then_some(&named));
        if start == 0 {
            self.asked_about
                .extend(ids.into_iter().flatten().map(|&id| id.to_owned()));
        }
        // Going by key keeps the stand-in's own cost out of benchmarks with thousands of instances.
        let mut found: Vec<&Instance> = match ids {
            Some(ids) => ids.iter().filter_map(|&id| self.instances.get(id)).collect(),
            None => self.instances.values().collect(),
        };
        found.retain(|instance| {
            instance.account == account
                && filters.iter().all(|filter| {
                    (filter.field)(instance)
                        .iter()
                        .any(|held| filter.values.contains(held))
                })
        });
        let next = Some(start + size).filter(|&next| next < found.len());
        Ok(xml::instances(found.into_iter().skip(start).take(size), next))
    }
}
