//! `veilset check`: all that a run does before it connects, and an estimate of the rest.

use bytesize::ByteSize;
use veilset::lists::ReadOptions;
use veilset::multiparty::{GroupJob, GroupRequest};
use veilset::{Job, Recipient};

use crate::args::{CheckArgs, get_default_recipient};
use crate::console::print_stdout;
use crate::error::{Result, UsageError, format_count, format_flag};
use crate::input::Input;
use crate::summary;

pub fn check_list(args: &CheckArgs) -> Result<()> {
    // The sender has the most to check, such as whether its items' lengths can be hidden.
    let result = args.result.unwrap_or(get_default_recipient(args.operation, Recipient::Peer));
    let options = args.settings.to_options(result);
    let read_options = args.input.to_read_options(args.operation, &options);
    let lenient_options = ReadOptions { skip_invalid: true, ..read_options.clone() };
    let spill_directory = args.settings.spill_dir.as_deref();
    let input = Input::read(&args.input, &lenient_options, &options, spill_directory)?;
    let (list, mut lines) = (&input.list, Vec::new());
    for statistics in list.statistics() {
        lines.push(statistics.to_string());
        let bad_lines = statistics.bad_lines.iter();
        lines.extend(bad_lines.map(|line| format!("  {}", line.format_message(format_flag))));
        let unlisted_count = statistics.bad_count - statistics.bad_lines.len() as u64;
        if unlisted_count > 0 {
            lines.push(format!("  and {}", format_count(unlisted_count, "more bad line")));
        }
    }
    lines.extend(summary::format_exclusion(&input));
    lines.push(summary::format_list_size(list));
    print_stdout(lines.join("\n") + "\n")?;

    let bad_count: u64 = list.statistics().iter().map(|statistics| statistics.bad_count).sum();
    if bad_count > 0 && !read_options.skip_invalid {
        return Err(UsageError::BadLines(bad_count).into());
    }

    let is_trie = args.settings.tuning.protocol.is_trie();
    let request = GroupRequest { is_trie, ..GroupRequest::default() };
    if request.is_group_job(args.operation, list.schema(), &options)? {
        GroupJob::new(args.operation, list, request.to_group_options(&options, &input.spill))?;
        let operation = args.operation;
        return print_stdout(format!(
            "{operation} would run as a group's job, whose cost depends on all lists\n"
        ));
    }
    let peer_item_count = args.peer_items.unwrap_or(list.len());
    let plan = Job::validate(args.operation, list, options)?.plan(peer_item_count);
    print_stdout(format!(
        "{} with --result {result} against {} would use protocol {}{}{}: \
         about {} of traffic, and {} of memory a side\n",
        args.operation,
        format_count(peer_item_count, "item"),
        plan.protocol,
        summary::format_models(Some(plan.security.name()), plan.post_quantum),
        summary::format_shards(plan.shard_count.unwrap_or(1)),
        ByteSize(plan.cost.bytes as u64),
        ByteSize(plan.cost.memory as u64),
    ))
}
