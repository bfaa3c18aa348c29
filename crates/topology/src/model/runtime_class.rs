use super::{Labels, Meta, Resources, Toleration, wire};

wire! {
    /// Admission merges its `scheduling` and `overhead` into each pod that names it.
    pub struct RuntimeClass {
        pub metadata: Meta,
        pub scheduling: Scheduling,
        pub overhead: Overhead,
    }

    pub struct Scheduling {
        pub node_selector: Labels,
        pub tolerations: Vec<Toleration>,
    }

    pub struct Overhead {
        pub pod_fixed: Resources,
    }
}
