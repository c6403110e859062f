//! Membership tests: is the sender's item in each slot one of the receiver's?
//!
//! A protocol is one file here, with one row in [`REGISTRY`].

mod binned;
mod bitshuffle;
pub(crate) mod descriptor;
mod dh;
mod dh_poprf;
mod ecrg;
mod elgamal;
mod encrypted;
mod lowmc;
mod mcrg;
mod mcrg_fhe;
#[cfg(test)]
mod order_tests;
mod pir;
mod pir_ddh;
pub(crate) mod pir_elgamal;
mod pir_ps;
mod vole;

use std::fmt;
use std::str::FromStr;

use veilset_blocks::{OptimizationGoal, Party, Security};

use self::descriptor::{
    Capability, MaliciousOverhead, MembershipBits, MembershipInput, OutputKind, PadProtocol,
    PipelineProfile, ProtocolDescriptor, ShardingProfile,
};
use crate::error::JobError;
use crate::types::{Cost, Role, Sizes};

static REGISTRY: &[&ProtocolDescriptor] = &[
    &bitshuffle::DESCRIPTOR,
    &vole::DESCRIPTOR,
    &dh::DESCRIPTOR,
    &dh_poprf::DESCRIPTOR,
    &lowmc::DESCRIPTOR,
    &elgamal::DESCRIPTOR,
    &ecrg::DESCRIPTOR,
    &mcrg::DESCRIPTOR,
    &mcrg_fhe::DESCRIPTOR,
    &pir_ddh::DESCRIPTOR,
    &pir_ps::DESCRIPTOR,
    &pir_elgamal::DESCRIPTOR,
];

/// A two-party protocol.
#[derive(Clone, Copy)]
pub struct Protocol(&'static ProtocolDescriptor);

impl Protocol {
    /// Every protocol.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        REGISTRY.iter().map(|descriptor| Self(descriptor))
    }

    /// The name on the command line.
    pub fn name(self) -> &'static str {
        self.0.name
    }

    /// Where the construction was published.
    pub fn source(self) -> &'static str {
        self.0.source
    }

    /// Whether the receiver learns nothing, not even the size of the overlap, until the sender's
    /// last short message.
    pub fn is_all_or_nothing(self) -> bool {
        !matches!(self.output_kind(), OutputKind::OpenBits(_))
    }

    /// Whether it can hide which entries are covered, for networks and subdomains.
    pub fn can_cover(self) -> bool {
        matches!(self.output_kind(), OutputKind::SharedBits(_))
    }

    /// Whether it can run shard by shard.
    pub fn can_shard(self) -> bool {
        self.get_sharding_profile().is_some()
    }

    /// Whether it can run with [`Options::post_quantum`](crate::Options::post_quantum).
    pub fn is_post_quantum(self) -> bool {
        self.0.capabilities.contains(&Capability::PostQuantum)
    }

    /// Whether it can run with [`Security::Malicious`].
    pub fn resists_malicious_peer(self) -> bool {
        self.get_malicious_overhead().is_some()
    }

    /// What `security` adds to the semi-honest protocol.
    pub(crate) fn get_overhead(self, security: Security) -> MaliciousOverhead {
        self.get_malicious_overhead()
            .filter(|_| security == Security::Malicious)
            .unwrap_or_default()
    }

    fn get_malicious_overhead(self) -> Option<MaliciousOverhead> {
        self.0.capabilities.iter().find_map(|capability| match capability {
            Capability::Malicious(overhead) => Some(*overhead),
            _ => None,
        })
    }

    pub(crate) fn get_sharding_profile(self) -> Option<ShardingProfile> {
        self.0.capabilities.iter().find_map(|capability| match capability {
            Capability::Shards(profile) => Some(*profile),
            _ => None,
        })
    }

    pub(crate) fn output_kind(self) -> &'static OutputKind {
        &self.0.output_kind
    }

    pub(crate) fn takes_points(self) -> bool {
        self.0.capabilities.contains(&Capability::TakesPoints)
    }

    pub(crate) fn needs_ifma(self) -> bool {
        self.0.capabilities.contains(&Capability::NeedsIfma)
    }

    pub(crate) fn get_pipeline_profile(self) -> Option<PipelineProfile> {
        self.0.capabilities.iter().find_map(|capability| match capability {
            Capability::Pipelined(profile) => Some(*profile),
            _ => None,
        })
    }

    pub(crate) fn round_trips(self) -> usize {
        self.0.round_trips
    }

    pub(crate) fn has_table(self) -> bool {
        self.0.capabilities.contains(&Capability::ServerTable)
    }

    pub(crate) fn estimate_cost(self, sizes: Sizes, goal: OptimizationGoal) -> Cost {
        (self.0.estimate_cost)(sizes, goal)
    }

    pub(crate) fn test_membership(
        self,
        party: &mut Party,
        role: Role,
        input: &MembershipInput,
    ) -> veilset_blocks::Result<MembershipBits> {
        let (OutputKind::OpenBits(test)
        | OutputKind::SharedBits(test)
        | OutputKind::Pads(PadProtocol { test, .. })) = self.output_kind()
        else {
            unreachable!("a validated job has a protocol that supports its operation")
        };
        match role {
            Role::Sender => (test.run_sender)(party, input),
            Role::Receiver => (test.run_receiver)(party, input),
        }
    }
}

impl PartialEq for Protocol {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Protocol {}

impl fmt::Display for Protocol {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl fmt::Debug for Protocol {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl FromStr for Protocol {
    type Err = JobError;

    fn from_str(name: &str) -> Result<Self, JobError> {
        Self::all().find(|protocol| protocol.name() == name).ok_or_else(|| {
            JobError::UnknownProtocol {
                name: veilset_lists::quote_excerpt(name),
                known_names: Self::all().map(Self::name).collect(),
            }
        })
    }
}
