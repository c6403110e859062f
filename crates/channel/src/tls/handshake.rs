//! A TLS connection until both sides are authenticated.

use std::io::{ErrorKind, Read, Write};
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::{AlertDescription, CertificateError, Connection, PeerIncompatible};

use super::config::APPLICATION_PROTOCOL;
use super::stream::{split_stream, write_records};
use super::verify::find_webpki_error;
use crate::cancel::CancellationToken;
use crate::channel::Channel;
use crate::error::{AuthenticationError, Error, Result};
use crate::transport::socket::{SharedSocket, WireCounters};
use crate::transport::stream::{ReadAhead, start_channel};

pub(crate) struct Handshake {
    tls: Connection,
    counters: WireCounters,
}

impl Handshake {
    pub fn new(tls: Connection) -> Self {
        Self { tls, counters: WireCounters::default() }
    }

    /// Whether the peer has sent a valid first message.
    pub fn has_started(&self) -> bool {
        self.tls.protocol_version().is_some()
    }

    /// The key with which the peer authenticated, once the handshake is complete.
    pub fn peer_key(&self) -> Option<&CertificateDer<'static>> {
        self.tls.peer_certificates()?.first()
    }

    /// Runs the handshake until it completes (`true`) or `socket` would block (`false`). With
    /// `wait_for_data`, it also waits for the peer's first data, which confirms its acceptance.
    pub fn advance_handshake(
        &mut self,
        socket: impl Read + Write + Copy,
        wait_for_data: bool,
    ) -> Result<bool> {
        let mut reader = self.counters.wrap_reader(socket);
        let mut writer = self.counters.wrap_writer(socket);
        loop {
            let state = self.tls.process_new_packets();
            // Also after a failure, so that the peer receives the alert.
            let write_result = write_records(&mut self.tls, &mut writer);
            let has_data = state.map_err(convert_handshake_error)?.plaintext_bytes_to_read() > 0;
            let is_complete = !self.tls.is_handshaking() && (has_data || !wait_for_data);
            if is_complete && self.tls.alpn_protocol() != Some(APPLICATION_PROTOCOL) {
                return Err(Error::UnknownProtocol);
            }
            let result = match write_result {
                Ok(()) if is_complete => return Ok(true),
                Ok(()) => self.tls.read_tls(&mut reader),
                Err(error) => Err(error),
            };
            match result {
                Ok(0) => return Err(Error::HandshakeInterrupted),
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => {
                    return match Error::from_stream(error) {
                        Error::IdleTimeout => Ok(false),
                        Error::Closed => Err(Error::HandshakeInterrupted),
                        error => Err(error),
                    };
                }
            }
        }
    }

    /// Converts a completed handshake into a channel.
    pub fn into_channel(
        self,
        socket: SharedSocket,
        idle_timeout: Duration,
        cancellation_token: CancellationToken,
        read_ahead: ReadAhead,
    ) -> Result<Channel> {
        socket.set_nonblocking(false).map_err(Error::from_stream)?;
        socket.set_read_timeout(Some(idle_timeout)).map_err(Error::from_stream)?;
        let is_responder = matches!(self.tls, Connection::Server(_));
        let (reader, writer, close_stream) = split_stream(self.tls, socket, &self.counters);
        let mut channel = start_channel(
            reader,
            writer,
            close_stream,
            self.counters,
            cancellation_token,
            read_ahead,
        )?;
        channel.is_responder = is_responder;
        Ok(channel)
    }
}

/// Describes a handshake failure in terms of the user's settings.
pub(crate) fn convert_handshake_error(error: rustls::Error) -> Error {
    use AlertDescription::*;
    use rustls::Error::{AlertReceived, InvalidCertificate};
    Error::Authentication(match &error {
        InvalidCertificate(CertificateError::ApplicationVerificationFailure)
        | AlertReceived(AccessDenied) => AuthenticationError::SecretMismatch,
        InvalidCertificate(problem) => {
            let reason = match (problem, find_webpki_error(&error)) {
                (CertificateError::UnknownIssuer | CertificateError::BadSignature, _) => {
                    "neither it nor its issuer is among the trusted certificates".into()
                }
                (_, Some(webpki::Error::CaUsedAsEndEntity)) => {
                    "it is self-signed or an authority's, and is not among the trusted certificates"
                        .into()
                }
                (_, Some(webpki::Error::UnsupportedCertVersion)) => {
                    "it is an X.509 version 1 certificate".into()
                }
                // The text may quote names from an unauthenticated certificate.
                _ => problem.to_string().replace(char::is_control, " "),
            };
            AuthenticationError::PeerCertificateInvalid { reason }
        }
        AlertReceived(
            alert @ (BadCertificate
            | UnsupportedCertificate
            | CertificateExpired
            | CertificateUnknown
            | UnknownCA
            | DecryptError),
        ) => AuthenticationError::OwnCertificateRejected { alert: format!("{alert:?}") },
        rustls::Error::PeerIncompatible(PeerIncompatible::IncorrectCertificateTypeExtension)
        | AlertReceived(HandshakeFailure) => AuthenticationError::MethodMismatch,
        _ => return Error::UnknownProtocol,
    })
}
