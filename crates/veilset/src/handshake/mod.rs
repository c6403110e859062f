//! The handshake: the parties compare their settings, announce their sizes, and confirm that they
//! derived the same plan.

pub mod admission;
pub mod parameters;
pub mod settings;

use veilset_channel::Channel;

use self::parameters::{ParametersMessage, SessionParameters};
use crate::error::Result;
use crate::spec::JobSpec;

/// Runs the handshake up to the plan, which [`SessionParameters::confirm_plan`] must then confirm.
pub fn negotiate_session(
    channel: &mut Channel,
    spec: &JobSpec,
    is_dialer: bool,
) -> Result<SessionParameters> {
    if let Some(batch_size) = settings::exchange_settings(channel, spec, None)? {
        return admission::request_admission(channel, spec, batch_size, is_dialer);
    }
    let local = ParametersMessage::new(spec, spec.get_parameters(), is_dialer)?;
    channel.send(local.as_bytes())?;
    let messages = [local, ParametersMessage::receive(channel)?];
    parameters::agree_on_resources(channel, spec, messages)
}
