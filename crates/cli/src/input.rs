//! Reads a list within `--memory`, and subtracts `--exclude` from it.

use std::path::Path;

use veilset::Options;
use veilset::delivery::ResultFilter;
use veilset::lists::{
    AnyList, Exclusion, Output, ReadOptions, ReadStatistics, SpillContext, read_list_with_limit,
};

use crate::args::InputArgs;
use crate::error::{Error, Result};

/// One party's list.
pub struct Input {
    /// The items that remain after `exclusion`.
    pub list: AnyList,
    pub exclusion: Option<AppliedExclusion>,
    pub spill: SpillContext,
}

/// The allowlist of `--exclude`.
pub struct AppliedExclusion {
    pub exclusion: Exclusion,
    pub statistics: Vec<ReadStatistics>,
    /// The number of the list's distinct items before the exclusion.
    pub original_item_count: usize,
}

impl Input {
    /// Reads the files of `args`. What exceeds the memory limit of `options` goes to `spill_directory`.
    pub fn read(
        args: &InputArgs,
        read_options: &ReadOptions,
        options: &Options,
        spill_directory: Option<&Path>,
    ) -> Result<Self> {
        let spill = options.create_spill_context(spill_directory.map(Path::to_owned));
        // Most runs spill nothing, and must not need the temporary directory.
        if let Some(path) = spill_directory {
            let path = path.to_owned();
            spill.check_directory().map_err(|error| Error::Path {
                flag: "--spill-dir",
                path,
                error,
            })?;
        }
        Self::read_with_limit(args, read_options, options.get_read_memory_limit(), spill)
    }

    /// Reads the files of `args`, and never spills.
    pub fn read_in_memory(args: &InputArgs, read_options: &ReadOptions) -> Result<Self> {
        Self::read_with_limit(args, read_options, usize::MAX, SpillContext::in_memory())
    }

    fn read_with_limit(
        args: &InputArgs,
        read_options: &ReadOptions,
        memory_limit: usize,
        spill: SpillContext,
    ) -> Result<Self> {
        let _span = tracing::info_span!(target: "veilset", "read").entered();
        let read_exclusion = || Exclusion::read_files(&args.exclude, read_options);
        let exclusion = (!args.exclude.is_empty()).then(read_exclusion).transpose()?;
        let list = read_list_with_limit(&args.files, read_options, memory_limit, &spill)?;
        let Some((exclusion, statistics)) = exclusion else {
            return Ok(Self { list, exclusion: None, spill });
        };
        let original_item_count = list.len();
        let list = exclusion.filter_list(list, &spill)?;
        let exclusion = Some(AppliedExclusion { exclusion, statistics, original_item_count });
        Ok(Self { list, exclusion, spill })
    }

    /// The filter for this list's result, which will be written to `outputs`.
    pub fn create_result_filter<'a, 'o>(
        &'a self,
        options: &'a Options,
        outputs: impl IntoIterator<Item = &'o Output>,
    ) -> ResultFilter<'a> {
        ResultFilter::new(&self.list, self.get_exclusion(), options, &self.spill, outputs)
    }

    pub fn get_exclusion(&self) -> Option<&Exclusion> {
        self.exclusion.as_ref().map(|applied| &applied.exclusion)
    }
}
