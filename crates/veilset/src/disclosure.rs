//! Builds a run's report, with the sentences that say what the run disclosed.

use crate::context::ReleaseProgress;
use crate::error::message::format_count;
use crate::handshake::parameters::SessionParameters;
use crate::report::Report;
use crate::spec::{DisclosureFacts, JobSpec};
use crate::types::{Recipient, Role};

/// The report of a run that has not connected.
pub fn create_initial_report(spec: &JobSpec) -> Report {
    let options = &spec.options;
    let other_policies = [
        ("max_peer_items", options.max_peer_items.map(|count| count.to_string())),
        ("epsilon", options.epsilon.map(|epsilon| epsilon.to_string())),
    ];
    let policies = spec.list_policies().into_iter().map(|policy| (policy.option, policy.value));
    let policies =
        policies.chain(other_policies).filter_map(|(name, value)| Some((name.to_owned(), value?)));
    Report {
        items: Some(spec.list.item_count),
        policies: policies.collect(),
        ..Report::new(spec.operation.name)
    }
}

/// The report of a run that stopped in the handshake.
pub fn create_handshake_report(spec: &JobSpec) -> Report {
    let disclosed = vec!["at most the settings of the run and this side's announced size".into()];
    Report { disclosed, ..create_initial_report(spec) }
}

/// The report of a negotiated run, without its traffic.
pub fn create_report(
    spec: &JobSpec,
    session: &SessionParameters,
    progress: &ReleaseProgress,
) -> Report {
    Report {
        protocol: Some(session.plan.protocol.name().to_owned()),
        security: Some(session.plan.security.name().to_owned()),
        post_quantum: Some(session.plan.post_quantum),
        kind: Some(spec.schema.kind.name().to_owned()),
        result: Some(spec.options.result.name().to_owned()),
        role: Some(session.role),
        peer_items: Some(session.peer().item_count),
        batch: session.batch_size,
        shards: Some(session.plan.shard_count.unwrap_or(1)),
        released: progress.released,
        disclosed: list_disclosures(spec, session, progress),
        ..create_initial_report(spec)
    }
}

fn list_disclosures(
    spec: &JobSpec,
    session: &SessionParameters,
    progress: &ReleaseProgress,
) -> Vec<String> {
    let (released, terms) = (progress.released, spec.get_terms());
    let (role, protocol) = (session.role, session.plan.protocol);
    let is_client = role == Role::Sender && session.batch_size.is_some();
    let is_padded = is_client || spec.options.pad_to.is_some();
    let size = format!(
        "that this side has {}{}{}",
        if is_padded { "at most " } else { "" },
        format_count(
            session.local().item_count,
            if terms.has_records() { "distinct record" } else { "distinct item" }
        ),
        if is_client { ": it padded to the server's batch size" } else { "" },
    );
    let mut disclosed = vec!["the settings of the run".to_owned(), size];
    if let Some(group_count) = terms.get_group_count() {
        disclosed.push(format!("that its records are in {}", format_count(group_count, "group")));
    }
    if spec.options.ipv4_only {
        disclosed.push("that this side has no IPv6 entry".to_owned());
    }
    if spec.is_spilled && !spec.is_padded_past_memory() {
        disclosed.push("that this side's files did not fit in its memory".to_owned());
    }
    if role == Role::Sender && !protocol.is_all_or_nothing() {
        let condition =
            if released { "" } else { ", if the run came as far as the end of the test" };
        disclosed.push(format!(
            "how many items are shared, which protocol {protocol} shows before the result{condition}"
        ));
    }
    if progress.is_verdict_opened && !released {
        disclosed.push("one bit: whether the release policies hold".to_owned());
    }
    if released {
        disclosed.push((spec.operation.describe_disclosure)(&DisclosureFacts {
            role,
            is_covering: spec.is_covering(),
            is_padded,
            item_count: spec.list.item_count,
            peer_item_count: session.peer().item_count,
            group_count: session.parties.sender.terms.get_group_count(),
        }));
        if spec.options.result == Recipient::Both && spec.operation.has_ordered_release {
            let first = if role == Role::Receiver { "this" } else { "the other" };
            disclosed.push(format!("{first} side had the result first"));
        }
    }
    disclosed
}
