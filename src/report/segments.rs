use zonewise_model::ZoneTable;
use zonewise_topology::segments::{SegmentsReport, VolumeFit};

use super::Report;
use super::page::{Page, Tone, group_by_verdict};

impl Report for SegmentsReport {
    const COMMAND: &str = "segments";

    fn draw(&self, page: &mut Page, zones: &ZoneTable) {
        let stranded = self
            .volumes
            .iter()
            .filter(|volume| volume.fit.fits.is_empty())
            .count();
        match (self.volumes.len(), stranded) {
            (0, _) => page.conclusion(Tone::Quiet, "No volume was found"),
            (1, _) => {}
            (all, 0) => page.conclusion(Tone::Good, format!("Each of {all} volumes fits a node")),
            (all, _) => page.conclusion(
                Tone::Bad,
                format!("Volumes that fit no node: {stranded} of {all}"),
            ),
        }
        let title = |volume: &VolumeFit| match &volume.claim {
            Some(claim) => format!("{} (claim {claim})", volume.volume),
            None => volume.volume.clone(),
        };
        let titles: Vec<String> = self.volumes.iter().map(title).collect();
        let fits = self.volumes.iter().map(|volume| &*volume.fit);
        let mut groups = group_by_verdict(titles.iter().map(String::as_str).zip(fits));
        groups.sort_by_key(|(_, fit)| (!fit.fits.is_empty(), fit.advice.is_empty()));
        let most = page
            .most(25)
            .max(groups.iter().filter(|(_, fit)| fit.fits.is_empty()).count());
        for (volumes, fit) in groups.iter().take(most) {
            page.verdict(volumes, &fit.fits);
            page.rejections(&fit.rejected);
            page.bullets("Advice", &fit.advice);
        }
        page.overflow(groups.len(), most, "groups of volumes that fit");
        page.zones_for_reference(zones);
    }
}
