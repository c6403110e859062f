//! The models of what a corrupt peer may do.

/// The behaviour of a peer against which a run is secure, in ascending order of strength.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Security {
    /// The peer follows the protocol, and studies all that it sees.
    #[default]
    SemiHonest,
    /// The peer may deviate from the protocol in any way.
    Malicious,
}

impl Security {
    /// Every model.
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    /// The name on the command line.
    pub fn name(self) -> &'static str {
        self.into()
    }
}
