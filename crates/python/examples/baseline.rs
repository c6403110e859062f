//! The Rust library's time for the cases of `scripts/interface_speed.py`.
//!
//! The arguments are one of these. It prints the seconds, and the size of the result.
//!
//! - An operation, `bytes` or `text`, and a file of 16-byte digests for each party. The time goes
//!   from entries of that type in memory to the result.
//! - `convert`, a kind, an input file, an output file and its format.

use std::error::Error;
use std::time::Instant;

use veilset::lists::{
    self, Batch, ItemSet, Items, Kind, Output, OutputFormat, OutputOptions, ReadOptions,
};
use veilset::multiparty::{self, GroupJob, GroupOptions};
use veilset::{Job, Operation, OperationOutput, Options, Recipient};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[global_allocator]
static ALLOCATOR: veilset::HugePageAllocator = veilset::HugePageAllocator;

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let (start, size) = match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["convert", kind, input_path, output_path, format] => {
            let start = Instant::now();
            let format = OutputFormat::from_name(format).ok_or("there is no such format")?;
            let options = OutputOptions { format: Some(format), ..Default::default() };
            let output = Output::open_with(output_path, options)?;
            let list = lists::read_list([input_path], &ReadOptions::new(kind.parse()?))?;
            output.write_set(&list, &list)?;
            (start, list.set.len())
        }
        [operation, input_type, ref paths @ ..] => {
            time_job(operation.parse()?, input_type == "text", paths)?
        }
        _ => return Err("the arguments are described in the source file".into()),
    };
    println!("{} {size}", start.elapsed().as_secs_f64());
    Ok(())
}

/// Returns the time at which the entries were in memory, and the size of the result.
fn time_job(operation: Operation, is_text: bool, paths: &[&str]) -> Result<(Instant, usize)> {
    let mut inputs = Vec::new();
    for path in paths {
        let digests = Items::from_fixed(16, std::fs::read(path)?);
        let texts = digests.iter().map(|item| Kind::Md5.render(item));
        inputs.push((is_text.then(|| Vec::from_iter(texts)), digests));
    }
    let start = Instant::now();
    let batches = inputs.iter().enumerate().map(|(party, (texts, digests))| -> Result<Batch> {
        if let Some(texts) = texts {
            return Ok(ItemSet::parse(Kind::Md5, texts)?.into());
        }
        let values = (party > 0 && operation == Operation::Sum).then(|| vec![1; digests.len()]);
        Ok(Batch::from_unsorted(Kind::Md5, digests.clone(), values, None)?)
    });
    let size = match &batches.collect::<Result<Vec<_>>>()?[..] {
        [ours, theirs] => run_pair(operation, ours, theirs),
        members => run_group(operation, members),
    };
    Ok((start, size?))
}

fn run_pair(operation: Operation, ours: &Batch, theirs: &Batch) -> Result<usize> {
    let result = if operation.is_mutual() { Recipient::Both } else { Recipient::Me };
    let first = Job::new(operation, ours, Options::new(result))?;
    let second = Job::new(operation, theirs, Options::new(result.to_peer_value()))?;
    let [outcome, _] = veilset::run_locally([&first, &second]);
    Ok(match outcome?.output {
        OperationOutput::Union(union) => union.all.len(),
        OperationOutput::Intersection(items) => items.len(),
        OperationOutput::Count(count) | OperationOutput::Sum { count, .. } => count as usize,
        OperationOutput::Shares(shares) => shares.rows().len(),
        OperationOutput::Ids(ids) => ids.ids.len(),
        _ => 0,
    })
}

fn run_group(operation: Operation, members: &[Batch]) -> Result<usize> {
    let jobs = members.iter().map(|list| GroupJob::new(operation, list, GroupOptions::default()));
    let jobs = jobs.collect::<std::result::Result<Vec<_>, _>>()?;
    let outcome = multiparty::run_locally(&Vec::from_iter(&jobs)).swap_remove(0)?;
    Ok(outcome.all.load()?.items.len())
}
