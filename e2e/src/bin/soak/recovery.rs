//! The time that work takes to resume after each fault.

use std::time::Duration;

use anyhow::Result;
use zonewise_e2e::drill::{Drill, Outage, Recovery};
use zonewise_e2e::{Fault, Signal};

/// Just within a short outage, and one long enough for every backoff to reach its cap.
const LENGTHS: [Duration; 2] = [Duration::from_secs(10), Duration::from_secs(45)];
/// The API server's own start-up adds to its outage.
const API_SERVER_START: Duration = Duration::from_secs(8);

const OUTAGES: [Outage; 9] = [
    Outage::ApiServerKilled,
    Outage::ConnectionsCut,
    Outage::ConnectionsStalled,
    Outage::TooManyRequests,
    Outage::Ec2(Fault::Throttle),
    Outage::Ec2(Fault::Hang),
    Outage::Ec2(Fault::Junk),
    Outage::Ec2(Fault::ExpiredCredentials),
    Outage::Ec2(Fault::Deny),
];

/// Prints each recovery time, and tells whether all met their targets.
pub async fn measure() -> Result<bool> {
    let mut on_target = true;
    let mut report = |recovery: Recovery| {
        println!("{recovery}");
        on_target &= recovery.is_on_target();
    };
    let mut drill = Drill::start().await?;

    for length in LENGTHS {
        for outage in OUTAGES {
            // A new controller each time, so that no fault inherits another's backoff.
            let mut controller = drill.start_controller(&["--leader-elect"]).await?;
            let length = if let Outage::ApiServerKilled = outage {
                length - API_SERVER_START
            } else {
                length
            };
            report(drill.suffer(outage, length, drill.next_node()).await?);
            controller.terminate().await?;
        }
    }

    let mut controller = drill.start_controller(&["--leader-elect"]).await?;
    report(drill.suffer_dead_connections().await?);
    controller.terminate().await?;

    for signal in [Signal::KILL, Signal::TERM] {
        let (mut leader, mut standby) = drill.start_pair().await?;
        report(drill.lose_leader(&mut leader, signal).await?);
        standby.controller.terminate().await?;
    }
    Ok(on_target)
}
