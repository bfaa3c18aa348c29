//! The pinned version of each tool, and where it comes from.

use std::env::consts::{ARCH, OS};

use anyhow::{Result, bail};

use super::download::{Checksum, Release};

/// conda-forge stops at this etcd, which Kubernetes 1.34 accepts.
const CONDA_ETCD: &str = "3.4.16";

#[derive(Clone, Copy, Debug)]
pub enum Tool {
    Etcd,
    KubeApiserver,
    KubeScheduler,
    KubeControllerManager,
    Kubelet,
    Kubectl,
    Helm,
    Actionlint,
    Shellcheck,
    Promtool,
    Moto,
    Nomad,
}

pub(super) enum Package {
    Conda(String),
    Python(String),
    /// In the distribution's version: its archive keeps no other.
    Debian(&'static str),
}

impl Package {
    pub(super) fn manager(&self) -> &'static str {
        match self {
            Self::Conda(_) => "micromamba",
            Self::Python(_) => "python3",
            Self::Debian(_) => "apt-get",
        }
    }
}

impl Tool {
    pub(super) fn program(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::KubeApiserver => "kube-apiserver",
            Self::KubeScheduler => "kube-scheduler",
            Self::KubeControllerManager => "kube-controller-manager",
            Self::Kubelet => "kubelet",
            Self::Kubectl => "kubectl",
            Self::Helm => "helm",
            Self::Actionlint => "actionlint",
            Self::Shellcheck => "shellcheck",
            Self::Promtool => "promtool",
            Self::Moto => "moto_server",
            Self::Nomad => "nomad",
        }
    }

    fn version(self) -> &'static str {
        match self {
            Self::KubeApiserver
            | Self::KubeScheduler
            | Self::KubeControllerManager
            | Self::Kubelet
            | Self::Kubectl => "1.34.3",
            Self::Etcd => "3.6.5",
            Self::Helm => "4.2.0",
            Self::Actionlint => "1.7.12",
            Self::Shellcheck => "0.11.0",
            Self::Promtool => "3.5.0",
            Self::Moto => "5.2.5",
            Self::Nomad => "1.11.3",
        }
    }

    /// Names the tool's folders in the cache, so that a new pin installs afresh.
    pub(super) fn release_name(self) -> String {
        format!("{}-{}", self.program(), self.version())
    }

    pub(super) fn package(self) -> Package {
        let conda = |name| Package::Conda(format!("{name}={}", self.version()));
        match self {
            Self::KubeApiserver | Self::KubeScheduler | Self::KubeControllerManager => {
                conda("kubernetes-server")
            }
            Self::Kubelet => conda("kubernetes-node"),
            Self::Kubectl => conda("kubernetes-client"),
            Self::Etcd => Package::Conda(format!("etcd={CONDA_ETCD}")),
            Self::Helm => conda("kubernetes-helm"),
            Self::Actionlint | Self::Shellcheck | Self::Nomad => conda(self.program()),
            // conda-forge's prometheus leaves promtool out.
            Self::Promtool => Package::Debian("prometheus"),
            // The `server` extra would bring every service's dependencies; these serve EC2.
            Self::Moto => Package::Python(format!("moto[ec2]=={} flask flask-cors", self.version())),
        }
    }

    /// The makers' own build, if they publish one.
    pub(super) fn release(self) -> Result<Option<Release>> {
        let (arch, shellcheck_digest) = match (OS, ARCH) {
            ("linux", "x86_64") => (
                "amd64",
                "8c3be12b05d5c177a04c29e3c78ce89ac86f1595681cab149b65b97c4e227198",
            ),
            ("linux", "aarch64") => (
                "arm64",
                "12b331c1d2db6b9eb13cfca64306b1b157a86eb69db83023e261eaa7e7c14588",
            ),
            _ => bail!("no release is known for {OS} on {ARCH}"),
        };
        let (program, version) = (self.program(), self.version());
        let github = |repository| format!("github.com/{repository}/releases/download/v{version}");
        let listed = |file: &str| Checksum::Listed(file.to_owned());
        let (folder, file, checksum, member) = match self {
            Self::KubeApiserver
            | Self::KubeScheduler
            | Self::KubeControllerManager
            | Self::Kubelet
            | Self::Kubectl => {
                let folder = format!("dl.k8s.io/release/v{version}/bin/linux/{arch}");
                (
                    folder,
                    program.to_owned(),
                    listed(&format!("{program}.sha256")),
                    None,
                )
            }
            Self::Etcd => {
                let stem = format!("etcd-v{version}-linux-{arch}");
                (
                    github("etcd-io/etcd"),
                    format!("{stem}.tar.gz"),
                    listed("SHA256SUMS"),
                    Some(format!("{stem}/etcd")),
                )
            }
            Self::Helm => {
                let file = format!("helm-v{version}-linux-{arch}.tar.gz");
                let checksum = listed(&format!("{file}.sha256sum"));
                (
                    "get.helm.sh".to_owned(),
                    file,
                    checksum,
                    Some(format!("linux-{arch}/helm")),
                )
            }
            Self::Actionlint => (
                github("rhysd/actionlint"),
                format!("actionlint_{version}_linux_{arch}.tar.gz"),
                listed(&format!("actionlint_{version}_checksums.txt")),
                Some(program.to_owned()),
            ),
            Self::Shellcheck => (
                github("koalaman/shellcheck"),
                format!("shellcheck-v{version}.linux.{ARCH}.tar.xz"),
                Checksum::Pinned(shellcheck_digest),
                Some(format!("shellcheck-v{version}/shellcheck")),
            ),
            Self::Promtool => {
                let stem = format!("prometheus-{version}.linux-{arch}");
                let member = Some(format!("{stem}/promtool"));
                (
                    github("prometheus/prometheus"),
                    format!("{stem}.tar.gz"),
                    listed("sha256sums.txt"),
                    member,
                )
            }
            Self::Nomad => (
                format!("releases.hashicorp.com/nomad/{version}"),
                format!("nomad_{version}_linux_{arch}.zip"),
                listed(&format!("nomad_{version}_SHA256SUMS")),
                Some(program.to_owned()),
            ),
            Self::Moto => return Ok(None),
        };
        Ok(Some(Release {
            folder,
            file,
            checksum,
            member,
        }))
    }
}
