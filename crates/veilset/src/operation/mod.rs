//! The operations. Each is one file with a [`SetOperation`](interface::SetOperation), and one row
//! in the registry below.

mod group_sums;
mod id;
pub(crate) mod interface;
mod intersect;
mod match_any;
mod pad_tags;
mod release;
mod shares;
mod sum;
mod transfer;
mod union;

use self::interface::{DynOperation, Erased};
use crate::protocol::Protocol;
use crate::spec::OperationDescriptor;

macro_rules! register_operations {
    ($($(#[$documentation:meta])+ $variant:ident => $implementation:expr,)+) => {
        /// What the two parties compute.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
        #[strum(serialize_all = "lowercase")]
        pub enum Operation {
            $($(#[$documentation])+ $variant,)+
        }

        impl Operation {
            /// Every operation.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            fn get_implementation(self) -> &'static DynOperation {
                match self {
                    $(Self::$variant => {
                        static IMPLEMENTATION: &DynOperation = &Erased($implementation);
                        IMPLEMENTATION
                    })+
                }
            }
        }
    };
}

register_operations! {
    /// The items of either list.
    Union => union::UnionOperation,
    /// The items of both lists.
    Intersect => intersect::IntersectOperation,
    /// The number of items in both lists.
    Count => sum::SumOperation(&sum::COUNT_DESCRIPTOR),
    /// That count, and the sum of one party's values over those items.
    Sum => sum::SumOperation(&sum::SUM_DESCRIPTOR),
    /// XOR shares of the items of both lists, and of their values.
    Shares => shares::SharesOperation,
    /// Private-ID: a random identifier for each item of the union.
    Id => id::IdOperation,
}

/// What takes the place of a row above when records match by any key.
static MATCH_ANY_VARIANTS: [&DynOperation; 2] = [
    &Erased(match_any::MatchAnyOperation(&match_any::INTERSECT_DESCRIPTOR)),
    &Erased(match_any::MatchAnyOperation(&match_any::COUNT_DESCRIPTOR)),
];

impl Operation {
    /// The name on the command line.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether both parties always get a result, so that only
    /// [`Recipient::Both`](crate::Recipient::Both) is valid.
    pub fn is_mutual(self) -> bool {
        self.descriptor().is_mutual
    }

    /// Whether the result selects this party's own items, whose rows a reader should then keep.
    pub fn selects_rows(self) -> bool {
        self.descriptor().selects_rows
    }

    /// Whether `protocol` can compute this operation.
    pub fn supports_protocol(self, protocol: Protocol) -> bool {
        (self.descriptor().supports_protocol)(protocol.output_kind())
    }

    /// The descriptor for records that match by any key.
    pub(crate) fn get_match_any_descriptor(self) -> &'static OperationDescriptor {
        let mut variants = MATCH_ANY_VARIANTS.into_iter().map(|variant| variant.descriptor());
        variants.find(|variant| variant.name == self.name()).unwrap_or(self.descriptor())
    }

    pub(crate) fn descriptor(self) -> &'static OperationDescriptor {
        self.get_implementation().descriptor()
    }
}

/// The operation that `descriptor` describes.
pub(crate) fn find_implementation(descriptor: &OperationDescriptor) -> &'static DynOperation {
    let registered = Operation::ALL.iter().map(|operation| operation.get_implementation());
    let mut implementations = registered.chain(MATCH_ANY_VARIANTS);
    implementations
        .find(|operation| std::ptr::eq(operation.descriptor(), descriptor))
        .expect("a descriptor is registered")
}
