//! The kinds of step that cures are made of, and what each costs.

/// What a cure costs, the least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    /// It mends a slip, or adds what was always meant to be there.
    None,
    /// Something is briefly one pod short.
    Restart,
    /// It ends a pod, and what would show that to be harmless was not read.
    Unverified,
    /// It costs a node.
    Money,
    /// The pod gives up something that it asked for.
    Weakens,
    /// Another pod is left without a node.
    Displaces,
    /// Data has to be copied, with the pod down.
    CopiesData,
    /// It ends a Job, a pod that nothing replaces, or a workload's last ready pod.
    LastResort,
    LosesData,
}

macro_rules! remedies {
    ($($harm:ident: $($remedy:ident),+;)*) => {
        /// Steps with one remedy are the same advice, for different nodes.
        #[derive(Clone, Copy, PartialEq)]
        pub enum Remedy { $($($remedy,)+)* }

        impl Remedy {
            pub(super) fn usual_harm(self) -> Harm {
                match self { $($(Self::$remedy)|+ => Harm::$harm,)* }
            }
        }
    };
}

remedies! {
    None: LiftGate, Uncordon, RunZonewise, CopyZoneLabel, ExemptNamespace, CorrectTypo, RaiseQuota, Launch, DropPhantomZone,
        HonorTaints, HonorAffinity, SpreadByRevision, AntiAffinityByRevision, RaiseMaxUnavailable,
        InstallDriver, CreateClaim, SetClaimClass, UntieClaim, CreateClass, CreateVolume, AlwaysAllow, AllowRetries, AddBudget, AwaitJob;
    Restart: MovePods, DeleteNodes, HeedCordons, Recreate, Spread;
    Money: AddNode, AddReplica, RaisePoolLimit, WidenPool, DeclarePoolLabel, AddSubnet;
    Weakens: Tolerate, DropSelector, LabelNode, PreferAffinity, PreferAntiAffinity, ReplaceSiblings,
        SpreadAnyway, RaiseMaxSkew, LowerMinDomains, DropMinDomains, RequestLess, AllowTopology, RelaxBudget, AllowDisruption;
    Displaces: DeleteBudget, StopOthers, RaisePriority;
    CopiesData: CopyVolume;
    LosesData: StartAfresh;

    // Only on Nomad.
    Restart: MeetImplied, EnableTaskDriver, AddNetworkMode, AddHostNetwork, ReleaseClaim;
    Money: SetMeta;
    Weakens: SetNodePool, AddDatacenter, DropDistinctHosts, RaiseDistinctProperty, UseDynamicPort;
    Displaces: LowerCount;
    CopiesData: ProvideHostVolume;
}
