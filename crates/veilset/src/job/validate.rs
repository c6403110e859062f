//! Everything that can be rejected before connecting.

use veilset_blocks::Security;
use veilset_lists::{Kind, SumBounds, Width};

use crate::encoding;
use crate::error::JobError;
use crate::input::MemoryList;
use crate::malicious;
use crate::output::Shares;
use crate::planner;
use crate::prefixes;
use crate::protocol::descriptor::OutputKind;
use crate::spec::{ItemEncoding, JobSpec, MAX_LABELS, PartyParameters, ValueUse};
use crate::terms::{MAX_DECIMALS, MAX_VALUE_BOUND};
use crate::types::{MAX_ITEMS, Recipient, Role};

type Check = Result<(), JobError>;

fn reject_if(condition: bool, error: JobError) -> Check {
    if condition { Err(error) } else { Ok(()) }
}

pub fn check_range(option: &'static str, value: Option<usize>, min: usize, max: usize) -> Check {
    reject_if(
        value.is_some_and(|value| !(min..=max).contains(&value)),
        JobError::OutOfRange { option, min, max },
    )
}

/// `list` is the job's list, if that is in memory.
pub fn validate_spec(spec: &JobSpec, list: Option<MemoryList>) -> Check {
    check_options(spec)?;
    check_covering(spec)?;
    check_protocol(spec)?;
    check_security(spec)?;
    check_values(spec, list)?;
    check_policies(spec)?;
    check_noise(spec)?;
    check_sizes(spec)?;
    check_lengths(spec)?;
    list.map_or(Ok(()), |list| check_labels(spec, list))
}

fn check_options(spec: &JobSpec) -> Check {
    let (operation, options, schema) = (spec.operation, &spec.options, spec.schema);
    reject_if(
        operation.is_mutual && options.result != Recipient::Both,
        JobError::ResultMustBeBoth { operation: operation.name },
    )?;
    reject_if(
        options.subdomains && (schema != Kind::Domain.into() || !operation.supports_covering),
        JobError::SubdomainsNotApplicable,
    )?;
    reject_if(
        options.max_labels.is_some() && !options.subdomains,
        JobError::MaxLabelsWithoutSubdomains,
    )?;
    if options.ipv4_only {
        let reason = "it is for one key column of the kind ip or cidr";
        reject_option_if(spec, !encoding::has_addresses(schema), "ipv4_only", reason)?;
        reject_if(spec.list.has_ipv6, JobError::UnexpectedIpv6)?;
    }
    if let Some(widest) = options.widest {
        // Some output formats make a domain cover the names under it even without `subdomains`.
        let has_coverage_policy = [Kind::Ip, Kind::Domain].map(Into::into).contains(&schema);
        let applies = schema == Kind::Cidr.into() || widest == 0 && has_coverage_policy;
        let receives_union = operation.adds_peer_items && options.result != Recipient::Peer;
        reject_if(!(applies && receives_union), JobError::WidestNotApplicable)?;
    }
    reject_if(
        options.mean_item_bytes.is_some() && matches!(schema.width(), Width::Fixed(_)),
        JobError::MeanItemBytesNotApplicable { kind: schema.kind },
    )?;
    // A mean above the kind's maximum length stands for that maximum.
    let max_bytes = schema.width().max();
    check_range(
        "mean_item_bytes",
        options.mean_item_bytes.map(|mean| mean.min(max_bytes)),
        1,
        max_bytes,
    )?;
    check_range("max_labels", options.max_labels, 2, MAX_LABELS)?;
    crate::options::check_ranges(options.threads, options.widest)
}

fn check_covering(spec: &JobSpec) -> Check {
    if !spec.is_covering() {
        return Ok(());
    }
    let (operation, subdomains) = (spec.operation.name, spec.options.subdomains);
    reject_if(
        spec.get_fixed_role().is_none() || spec.operation.is_mutual,
        JobError::CoveringWithBoth { operation, subdomains },
    )?;
    match spec.options.protocol {
        Some(protocol) if !protocol.can_cover() => {
            Err(JobError::ProtocolCannotCover { protocol: protocol.name(), subdomains })
        }
        _ => Ok(()),
    }
}

fn check_protocol(spec: &JobSpec) -> Check {
    let Some(named) = spec.options.protocol else { return Ok(()) };
    let (protocol, role) = (named.name(), spec.get_fixed_role());
    reject_if(
        !(spec.operation.supports_protocol)(named.output_kind()),
        JobError::UnsupportedOperation { protocol, operation: spec.operation.name },
    )?;
    reject_if(
        spec.options.post_quantum && !named.is_post_quantum(),
        JobError::ProtocolNotPostQuantum { protocol },
    )?;
    if named.is_all_or_nothing() {
        return Ok(());
    }
    reject_if(
        spec.options.pad_to.is_some() && role != Some(Role::Receiver),
        JobError::ProtocolCannotPad { protocol },
    )?;
    let receiver_gets_nothing = matches!(
        (role, spec.options.result),
        (Some(Role::Sender), Recipient::Me) | (Some(Role::Receiver), Recipient::Peer)
    );
    reject_if(receiver_gets_nothing, JobError::ProtocolRevealsCount { protocol })
}

fn check_security(spec: &JobSpec) -> Check {
    let is_requested = spec.options.security == Security::Malicious;
    malicious::find_obstacle(spec, &[spec.get_terms()])
        .map_or(Ok(()), |reason| reject_option_if(spec, is_requested, "security", reason))
}

fn check_values(spec: &JobSpec, list: Option<MemoryList>) -> Check {
    reject_if(
        spec.list.has_values && spec.operation.values == ValueUse::Never,
        JobError::UnexpectedValues { operation: spec.operation.name },
    )?;
    if let Some(MemoryList { items, values: Some(values) }) = list {
        let (value_count, item_count) = (values.len(), items.len());
        reject_if(
            value_count != item_count,
            JobError::ValueCountMismatch { value_count, item_count },
        )?;
    }
    let can_overflow = spec.list.sum_bounds.check_overflow().is_err();
    reject_if(spec.operation.values == ValueUse::Summed && can_overflow, JobError::SumOverflow)
}

fn reject_option_if(
    spec: &JobSpec,
    condition: bool,
    option: &'static str,
    reason: &'static str,
) -> Check {
    reject_if(condition, JobError::NotApplicable { option, operation: spec.operation.name, reason })
}

pub fn check_records(spec: &JobSpec) -> Check {
    let (records, is_sum) = (&spec.records, spec.operation.values == ValueUse::Summed);
    let (matches_any, has_summed_values) =
        (!records.any_kinds.is_empty(), is_sum && spec.list.has_values);
    let reason = "it is for the side with the values of a sum";
    reject_option_if(
        spec,
        records.group_count.is_some() && !has_summed_values,
        "group_by",
        reason,
    )?;
    reject_option_if(
        spec,
        records.extra_value_count > 0 && !is_sum,
        "value_column",
        "only a sum takes several",
    )?;
    reject_option_if(
        spec,
        !is_sum && !spec.operation.tests_recipient,
        "match_any",
        "it is for intersect, count and sum",
    )?;
    reject_option_if(
        spec,
        records.any_kinds.contains(&Kind::Cidr),
        "match_any",
        "networks cover, and are no keys",
    )?;
    reject_option_if(
        spec,
        !matches_any && !spec.get_terms().has_records(),
        "match_any",
        "these records are an ordinary list",
    )?;
    match spec.options.protocol {
        Some(protocol) if !protocol.can_cover() => {
            let option = if matches_any { "match_any" } else { "group_by" };
            let error = JobError::ProtocolLacksSharedBits {
                protocol: protocol.name(),
                option,
                is_default: false,
            };
            reject_if(matches_any || records.group_count.is_some(), error)
        }
        _ => Ok(()),
    }
}

fn check_policies(spec: &JobSpec) -> Check {
    let (options, terms) = (&spec.options, spec.get_terms());
    let reveals_items = spec.operation.adds_peer_items && options.result != Recipient::Me;
    let reason = "it is for a side whose items a union reveals";
    reject_option_if(spec, options.max_new.is_some() && !reveals_items, "max_new", reason)?;
    let Some(protocol) = options.protocol else { return Ok(()) };
    let is_open = !protocol.is_all_or_nothing();
    let has_no_shared_bits =
        is_open || matches!(protocol.output_kind(), OutputKind::Intersection(_));
    let conflicts = [
        ("min_overlap", terms.min_overlap > 0 && has_no_shared_bits),
        ("max_new", options.max_new.is_some() && is_open),
        ("min_peer_items", terms.min_peer_items > 0 && is_open),
        ("max_peer_items", options.max_peer_items.is_some() && is_open),
        ("epsilon", options.epsilon.is_some() && is_open),
    ];
    conflicts.into_iter().try_for_each(|(option, is_conflict)| {
        let is_default = option == "min_overlap" && options.min_overlap.is_none();
        reject_if(
            is_conflict,
            JobError::ProtocolLacksSharedBits { protocol: protocol.name(), option, is_default },
        )
    })
}

fn check_noise(spec: &JobSpec) -> Check {
    let (options, terms) = (&spec.options, spec.get_terms());
    let has_summed_values = spec.operation.values == ValueUse::Summed && spec.list.has_values;
    let reason = "it is for the side with the values of a sum";
    reject_option_if(
        spec,
        options.decimals > 0 && !spec.list.has_values,
        "decimals",
        "it is for the side with the values",
    )?;
    reject_option_if(spec, options.max_value.is_some() && !has_summed_values, "max_value", reason)?;
    check_range("decimals", Some(options.decimals.into()), 0, MAX_DECIMALS.into())?;
    let max_value = options.max_value.map(|max| usize::try_from(max).unwrap_or(usize::MAX));
    check_range("max_value", max_value, 1, usize::try_from(MAX_VALUE_BOUND).unwrap_or(usize::MAX))?;
    // Noise stays under 2^62 but with a probability of 2^-300, and must have that much room.
    let SumBounds { lowest, highest } = spec.list.sum_bounds;
    let doubled = SumBounds { lowest: 2 * lowest, highest: 2 * highest };
    reject_if(
        options.max_value.is_some() && doubled.check_overflow().is_err(),
        JobError::SumOverflow,
    )?;
    if options.epsilon.is_none() {
        return Ok(());
    }
    let has_unbounded_influence =
        spec.is_covering() || terms.any_key_count > 0 || terms.group_limit > 0;
    let reason =
        "with covering, several keys or groups, one item can change the totals without bound";
    reject_option_if(spec, has_unbounded_influence, "epsilon", reason)?;
    reject_option_if(spec, !spec.operation.supports_noise, "epsilon", "it is for count and sum")?;
    let reason = "the side without the result adds the noise, so only one side can get the result";
    reject_option_if(spec, options.result == Recipient::Both, "epsilon", reason)?;
    let expected = "needed for a noisy sum, as the bound on one item's value";
    reject_if(
        has_summed_values && options.max_value.is_none(),
        JobError::InvalidValue { option: "max_value", expected },
    )
}

fn check_sizes(spec: &JobSpec) -> Check {
    let (pad_to, item_count) = (spec.get_parameters().item_count, spec.list.item_count);
    reject_if(pad_to < item_count, JobError::PaddingTooSmall { pad_to, item_count })?;
    reject_if(
        pad_to.saturating_mul(spec.get_terms().get_keys_per_item()) > MAX_ITEMS,
        JobError::TooManyItems { max_items: MAX_ITEMS },
    )?;
    // A peer with any items can only make the run larger.
    let parties = spec.predict_parties(0);
    match planner::select_plan(spec, &parties).find_shortage(spec, &parties) {
        Some(mut shortage) => {
            shortage.limit_bytes = spec.memory_limit;
            Err(JobError::InsufficientMemory { shortage, concurrent_runs: None })
        }
        None => Ok(()),
    }
}

/// The items must fit the public sizes that hide their lengths.
fn check_lengths(spec: &JobSpec) -> Check {
    let (parameters, width) = (spec.get_parameters(), spec.schema.width());
    let fits = |&mean: &usize| match (spec.get_outgoing_encoding(), width) {
        (None, _) | (_, Width::Fixed(_)) => true,
        (Some(ItemEncoding::ShareRows), _) => {
            spec.list.max_item_bytes <= Shares::get_item_bytes(width, mean)
        }
        (Some(ItemEncoding::Envelope), _) => {
            let parameters = PartyParameters { mean_item_bytes: mean, ..parameters };
            spec.list.chunk_count <= parameters.get_envelope_shape(spec.schema).chunk_count
        }
    };
    let announced_mean = parameters.mean_item_bytes;
    if fits(&announced_mean) {
        return Ok(());
    }
    // The advice is a power of two, so that following it says little about the list.
    let required_mean = (0..).map(|power| 1 << power).find(fits).expect("the longest item fits");
    Err(JobError::ItemsTooLong { announced_mean, required_mean })
}

/// The levels of a covering test must reach each of the receiver's domains.
fn check_labels(spec: &JobSpec, list: MemoryList) -> Check {
    if !spec.options.subdomains || spec.get_fixed_role() == Some(Role::Sender) {
        return Ok(());
    }
    let (max_labels, domains) = (spec.get_parameters().max_labels, list.items.without_subdomains());
    let label_count =
        domains.iter().map(|name| prefixes::iterate_labels(name).count()).max().unwrap_or(0);
    let required_labels = label_count.next_power_of_two().min(MAX_LABELS);
    reject_if(label_count > max_labels, JobError::TooManyLabels { max_labels, required_labels })
}
