//! The walk over domains that cover their subdomains: one digest walk for each label, from the right.
//!
//! The walk never descends below a name that a member holds. Covered names thus cost no work, and
//! no member has to search its list for them while the others can time it.

use std::collections::HashMap;

use veilset_blocks::bits;
use veilset_lists::{ItemSet, Items, Kind, parent_domains};

use super::context::Context;
use super::digests::{self, OpenedItems};
use super::frontier::{self, Forest, Node};
use super::path::PathCodec;
use super::trie::{Handle, Trie, TrieBuilder};
use crate::error::{Inconsistency, Result};

const CODEC: PathCodec = PathCodec { width: Kind::Domain.width() };

/// The group of the names of two labels. Any other group is the item index of its parent.
const TOP_GROUP: u32 = 0;

/// A member's domains, of which none lies under another, and their parents. Each entry of the trie
/// is a first label, or a whole name of two labels.
pub struct DomainTrie {
    trie: Trie,
    /// By item index: whether the list has the name, and not only names under it.
    is_listed: Vec<bool>,
}

impl DomainTrie {
    /// Builds the trie of `names`, and returns the handle of those under each of `queries`.
    pub fn new(names: &ItemSet, queries: &ItemSet) -> (Self, Vec<Handle>) {
        let mut builder = TrieBuilder::with_capacity(names.len());
        let (mut is_listed, mut parent_indices) = (vec![false], HashMap::new());
        let mut parents = Vec::new();
        for name in names.iter() {
            parents.clear();
            parents.extend(parent_domains(name));
            let (mut group, mut parent_len) = (TOP_GROUP, 0);
            for &suffix in parents.iter().rev().chain([&name]) {
                let label = &suffix[..suffix.len() - parent_len];
                let mut insert_label = || {
                    is_listed.push(suffix.len() == name.len());
                    builder.push_item(CODEC, group, label, &CODEC.encode_item(label))
                };
                group = match suffix.len() == name.len() {
                    true => insert_label(),
                    false => *parent_indices.entry(suffix).or_insert_with(insert_label),
                };
                parent_len = suffix.len() + 1;
            }
        }
        let domains = Self { trie: builder.build(is_listed.len()), is_listed };
        let find_name = |name| domains.get_children(parent_indices.get(name).copied().unwrap_or(0));
        let handles = queries.iter().map(find_name).collect();
        (domains, handles)
    }

    /// The handle of the names under the entry with `item_index`, which is 0 for no entry.
    fn get_children(&self, item_index: u32) -> Handle {
        self.trie.get_root(item_index) * u32::from(item_index != 0)
    }

    /// Opens the names that no other name of any member covers.
    pub fn open_domains(&self, context: &mut Context) -> Result<()> {
        let mut root = Items::new(CODEC.width);
        root.push(&[]);
        self.open_domains_under(context, root, &[self.trie.get_root(TOP_GROUP)])
    }

    /// Like [`Self::open_domains`], under `parents`, whose `handles` are given.
    pub fn open_domains_under(
        &self,
        context: &mut Context,
        mut parents: Items,
        handles: &[Handle],
    ) -> Result<()> {
        let forest = Forest { tries: &[&self.trie], max_depth: CODEC.get_max_depth() };
        let create_root = |root_index, handle| Node { root_index, handle, ..Node::default() };
        let roots = (0..).zip(handles).map(|(index, &handle)| create_root(index, handle));
        let mut roots = frontier::open_live_roots(context, &Vec::from_iter(roots))?;
        while !roots.is_empty() {
            let labels = digests::open_items(context, forest, CODEC, &roots, 0)?;
            let names =
                join_labels(&labels, &parents).map_err(|cause| context.create_error(cause))?;
            let is_own = |index: usize| self.is_listed[labels.item_indices[index] as usize];
            let mut is_listed = bits::from_fn(names.len(), is_own);
            context.member.open_or(&mut is_listed)?;

            let (mut entries, mut is_held) = (Items::new(CODEC.width), Vec::new());
            parents.truncate(0);
            roots.clear();
            for (index, name) in names.iter().enumerate() {
                if bits::get_bit(&is_listed, index) {
                    entries.push(name);
                    is_held.push(u8::from(is_own(index)));
                } else {
                    let handle = self.get_children(labels.item_indices[index]);
                    roots.push(create_root(parents.len() as u32, handle));
                    parents.push(name);
                }
            }
            context.progress.opened_item_count -= parents.len();
            context.accept_items(&entries, is_held)?;
        }
        Ok(())
    }
}

/// Appends to each opened label its parent. Under the empty parent, a label is a name of two labels.
fn join_labels(labels: &OpenedItems, parents: &Items) -> Result<Items, Inconsistency> {
    let (mut names, mut name) = (Items::new(CODEC.width), Vec::new());
    for (label, &root_index) in labels.items.iter().zip(&labels.root_indices) {
        let parent = parents.get(root_index as usize);
        label.clone_into(&mut name);
        if !parent.is_empty() {
            name.push(b'.');
            name.extend_from_slice(parent);
        }
        let dot_count = label.iter().filter(|&&byte| byte == b'.').count();
        if dot_count != usize::from(parent.is_empty()) || name.len() > CODEC.width.max() {
            return Err(Inconsistency::InvalidItem { kind: Kind::Domain });
        }
        names.push(&name);
    }
    Ok(names)
}
