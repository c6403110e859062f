//! Which runs can be secure against a malicious peer.

use crate::protocol::Protocol;
use crate::spec::{JobSpec, Parties};
use crate::terms::Terms;
use crate::types::Recipient;

/// Why a run of `spec`, in which the parties have `terms`, can only be semi-honest.
pub fn find_obstacle(spec: &JobSpec, terms: &[Terms]) -> Option<&'static str> {
    let supports_operation = |protocol: Protocol| {
        protocol.resists_malicious_peer()
            && (spec.operation.supports_protocol)(protocol.output_kind())
    };
    let obstacles = [
        (
            !Protocol::all().any(supports_operation) || terms.iter().any(Terms::has_records),
            "only an intersect of plain lists has a protocol that detects a cheating peer",
        ),
        (spec.is_covering(), "covering computes on shared bits, which a cheating peer could flip"),
        (
            spec.options.result == Recipient::Both,
            "with a result for both sides, a cheating receiver could return any result",
        ),
        (
            spec.options.protocol.is_some_and(|protocol| !protocol.resists_malicious_peer()),
            "the named protocol does not detect a cheating peer; vole does",
        ),
        (
            terms.iter().any(Terms::has_release_policy),
            "a cheating peer could evade a minimum overlap or a minimum item count",
        ),
    ];
    obstacles.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
}

/// [`find_obstacle`] for a run between `parties`.
pub fn find_run_obstacle(spec: &JobSpec, parties: &Parties) -> Option<&'static str> {
    find_obstacle(spec, &[parties.sender.terms, parties.receiver.terms])
}
