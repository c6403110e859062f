//! Opens channels to the peer or to a group, from options as a user gives them.
//!
//! ```
//! use veilset::channel::{CancellationToken, Secret};
//! use veilset::connection::{ConnectionConfig, SecretSource};
//!
//! let secret = Some(SecretSource::Value(Secret::generate()?));
//! let listen = Some("127.0.0.1:0".to_owned());
//! let listener = ConnectionConfig { listen, secret: secret.clone(), ..Default::default() }.open()?;
//! let connect = listener.local_addr().map(|address| address.to_string());
//! let dialer = ConnectionConfig { connect, secret, ..Default::default() }.open()?;
//!
//! let peer = std::thread::spawn(move || listener.open_channel(&CancellationToken::new(), |_| {}));
//! dialer.open_channel(&CancellationToken::new(), |_| {})?.send_value(&7u8)?;
//! assert_eq!(peer.join().unwrap()?.recv_value::<u8>()?, 7);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod delay;
mod members;
mod secrets;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use veilset_channel::group::{Group, GroupConfig};
use veilset_channel::{
    self as channel, CancellationToken, Channel, ConnectionEvent, ConnectionOptions, Credentials,
    Listener, Proxy,
};

use self::members::load_group_config;
pub use self::members::{GroupSource, IdentitySource};
pub use self::secrets::{SecretSource, create_secret, load_secret};
pub use crate::error::SECRET_VARIABLE;
use crate::error::{ConnectionError, Result};
use crate::provenance::PeerIdentity;

/// How to reach the peer. [`ConnectionConfig::open`] validates it.
#[derive(Clone, Debug, Default)]
pub struct ConnectionConfig {
    /// The address to listen on. Exactly one of this, `connect` and `relay` is required. In a group,
    /// the member that listens forwards the traffic of the others.
    pub listen: Option<String>,
    /// The address to connect to.
    pub connect: Option<String>,
    /// The address of a relay, to which all parties connect.
    pub relay: Option<String>,
    /// An HTTP proxy to connect through, in place of the environment's.
    pub proxy: Option<Proxy>,
    /// The shared secret. Without it and without certificates, [`SECRET_VARIABLE`] is read.
    pub secret: Option<SecretSource>,
    /// This party's certificate chain. It needs `key`, `ca` and `peer_name`.
    pub cert: Option<PathBuf>,
    /// That certificate's private key.
    pub key: Option<PathBuf>,
    /// The authorities that may sign the peer's certificate, or that certificate itself.
    pub ca: Option<PathBuf>,
    /// The name on the peer's certificate.
    pub peer_name: Option<String>,
    /// The members of a group, in place of a secret or certificates.
    pub group: Option<GroupSource>,
    /// This member's private key. Without it, `VEILSET_IDENTITY` is read.
    pub identity: Option<IdentitySource>,
    /// After `wait`, run with the members present if they are at least this many; all by default.
    pub min_members: Option<usize>,
    /// Names the list, for a group that shares several. Only members with the same topic meet.
    pub topic: Option<String>,
    /// How long the connection may be idle; 30 seconds by default.
    pub timeout: Option<Duration>,
    /// How long to wait for the peer; by default `timeout` if that is given, or else 10 minutes.
    pub wait: Option<Duration>,
}

/// A validated [`ConnectionConfig`], with its credentials loaded and its port reserved.
pub struct Endpoint {
    target: Target,
    authentication: Authentication,
    options: ConnectionOptions,
    reconnect_timeout: Duration,
    has_connected: AtomicBool,
    open_time: Instant,
}

enum Target {
    /// The port is released once the peer has connected.
    Listen(SocketAddr, Mutex<Option<Listener>>),
    Connect(String),
    Relay(String),
}

enum Authentication {
    Pair(Credentials, PeerIdentity),
    Group(GroupConfig),
}

/// Rejects an idle timeout in which too few keep-alives would fit.
pub fn validate_timeout(timeout: Duration) -> Result<()> {
    if timeout < Duration::from_secs(1) {
        Err(ConnectionError::TimeoutTooShort.into())
    } else {
        Ok(())
    }
}

impl ConnectionConfig {
    /// Finds every mistake that needs no peer, so call it before reading a long list. The port
    /// stays closed until [`Endpoint::open_channel`], since an early peer could time the reading.
    pub fn open(self) -> Result<Endpoint> {
        let authentication = self.load_authentication()?;
        self.timeout.map_or(Ok(()), validate_timeout)?;
        for address in self.listen.iter().chain(&self.connect).chain(&self.relay) {
            channel::validate_address(address).map_err(channel::Error::from)?;
        }
        let target = match (self.listen, self.connect, self.relay) {
            (Some(_), None, None) if self.proxy.is_some() => {
                return Err(ConnectionError::ProxyWithListen.into());
            }
            (Some(address), None, None) => {
                let listener = Listener::reserve(address)?;
                Target::Listen(listener.local_addr(), Some(listener).into())
            }
            (None, Some(address), None) => Target::Connect(address),
            (None, None, Some(address)) => Target::Relay(address),
            _ => return Err(ConnectionError::AmbiguousAddress.into()),
        };
        if let (Target::Connect(address) | Target::Relay(address), None) = (&target, &self.proxy) {
            Proxy::from_environment(address).map_err(channel::Error::from)?;
        }
        let defaults = ConnectionOptions::default();
        let options = ConnectionOptions {
            wait_timeout: self.wait.or(self.timeout).unwrap_or(defaults.wait_timeout),
            idle_timeout: self.timeout.unwrap_or(defaults.idle_timeout),
            proxy: self.proxy,
            ..defaults
        };
        let reconnect_timeout = self.wait.unwrap_or(options.idle_timeout);
        Ok(Endpoint {
            target,
            authentication,
            options,
            reconnect_timeout,
            has_connected: false.into(),
            open_time: Instant::now(),
        })
    }

    fn load_authentication(&self) -> Result<Authentication> {
        let has_pair_credentials = self.secret.is_some()
            || self.peer_name.is_some()
            || [&self.cert, &self.key, &self.ca].iter().any(|path| path.is_some());
        match &self.group {
            Some(_) if has_pair_credentials => {
                Err(ConnectionError::GroupWithPairCredentials.into())
            }
            Some(group) => load_group_config(group, self.identity.as_ref(), self.min_members)
                .map(|config| config.with_topic(self.topic.as_deref().unwrap_or_default()))
                .map(Authentication::Group),
            None if self.identity.is_some() => {
                Err(ConnectionError::MissingGroup { option: "identity" }.into())
            }
            None if self.min_members.is_some() => {
                Err(ConnectionError::MissingGroup { option: "min_members" }.into())
            }
            None if self.topic.is_some() => {
                Err(ConnectionError::MissingGroup { option: "topic" }.into())
            }
            None => self.load_credentials(),
        }
    }

    fn load_credentials(&self) -> Result<Authentication> {
        match (&self.secret, (&self.cert, &self.key, &self.ca, &self.peer_name)) {
            (source, (None, None, None, None)) => {
                let secret = load_secret(source.as_ref())?;
                let identity = PeerIdentity::SecretFingerprint(secret.fingerprint());
                Ok(Authentication::Pair(Credentials::from_secret(&secret), identity))
            }
            (None, (Some(cert), Some(key), Some(ca), Some(name))) => {
                let credentials = Credentials::from_certificate_files(cert, key, ca, name);
                let identity = PeerIdentity::CertificateName(name.clone());
                Ok(Authentication::Pair(credentials.map_err(channel::Error::from)?, identity))
            }
            (None, _) => Err(ConnectionError::IncompleteCertificate.into()),
            (Some(_), _) => Err(ConnectionError::SecretWithCertificate.into()),
        }
    }
}

impl Endpoint {
    /// The credential that a peer must prove, unless this is the endpoint of a group's member.
    pub fn peer_identity(&self) -> Option<&PeerIdentity> {
        match &self.authentication {
            Authentication::Pair(_, identity) => Some(identity),
            Authentication::Group(_) => None,
        }
    }

    /// The reserved port, at the party that listens.
    pub fn local_addr(&self) -> Option<SocketAddr> {
        match &self.target {
            Target::Listen(address, _) => Some(*address),
            Target::Connect(_) | Target::Relay(_) => None,
        }
    }

    /// Whether this party opens the connections. Through a relay, both parties do.
    pub fn is_dialer(&self) -> bool {
        !matches!(self.target, Target::Listen(..))
    }

    /// This member's settings, if the endpoint is for a group.
    pub fn group_config(&self) -> Option<&GroupConfig> {
        match &self.authentication {
            Authentication::Group(config) => Some(config),
            Authentication::Pair(..) => None,
        }
    }

    /// How long [`open_channel`](Self::open_channel) waits for a peer that was connected before.
    /// That peer may be dead, so the default is the idle timeout.
    pub fn reconnect_timeout(&self) -> Duration {
        self.reconnect_timeout
    }

    /// Sleeps until 1, 2, 4, 8 or a multiple of 16 seconds have passed since
    /// [`ConnectionConfig::open`]. A peer that knows when this party started can then no longer time
    /// the reading of its list. Call it once, after preparing a job that hides the list's size.
    ///
    /// It returns at once for a loopback address, whose peer can watch this process anyway.
    pub fn pad_preparation_time(&self, token: &CancellationToken) -> Result<()> {
        let is_loopback = match &self.target {
            Target::Listen(address, _) => address.ip().is_loopback(),
            Target::Connect(address) | Target::Relay(address) => delay::is_loopback(address),
        };
        if is_loopback { Ok(()) } else { delay::wait_for_next_step(self.open_time, token) }
    }

    /// Opens the reserved port ahead of [`open_channel`](Self::open_channel), so that a peer that
    /// is told the address is not refused.
    pub fn start_listening(&self) -> Result<()> {
        if let Target::Listen(_, listener) = &self.target {
            let listener = listener.lock().unwrap_or_else(PoisonError::into_inner);
            listener.as_ref().map(Listener::start_listening).transpose()?;
        }
        Ok(())
    }

    /// Waits for the peer, and then releases the port. `token` cancels the wait and, later, the
    /// channel. `on_event` is called each second, and for each rejected connection.
    ///
    /// After a lost connection, call it again to listen on the same port or to connect again.
    pub fn open_channel(
        &self,
        token: &CancellationToken,
        on_event: impl Fn(ConnectionEvent) + Send + Sync + 'static,
    ) -> Result<Channel> {
        let Authentication::Pair(credentials, _) = &self.authentication else {
            return Err(ConnectionError::GroupWithPairJob.into());
        };
        let options = self.create_options(token, on_event);
        Ok(match &self.target {
            Target::Listen(address, listener) => {
                take_listener(*address, listener)?.accept(credentials, &options)
            }
            Target::Connect(address) => channel::connect(address, credentials, &options),
            Target::Relay(address) => channel::relay::connect(address, credentials, &options),
        }?)
    }

    /// Like [`open_channel`](Self::open_channel), but waits for the other members of the group. A
    /// member that listens releases its port when the group is shut down or dropped.
    pub fn open_group(
        &self,
        token: &CancellationToken,
        on_event: impl Fn(ConnectionEvent) + Send + Sync + 'static,
    ) -> Result<Group> {
        let config =
            self.group_config().ok_or(ConnectionError::MissingGroup { option: "identity" })?;
        let options = self.create_options(token, on_event);
        Ok(match &self.target {
            Target::Listen(address, listener) => {
                config.listen(take_listener(*address, listener)?, &options)
            }
            Target::Connect(address) | Target::Relay(address) => config.connect(address, &options),
        }?)
    }

    fn create_options(
        &self,
        token: &CancellationToken,
        on_event: impl Fn(ConnectionEvent) + Send + Sync + 'static,
    ) -> ConnectionOptions {
        let is_reconnection = self.has_connected.swap(true, Ordering::Relaxed);
        ConnectionOptions {
            wait_timeout: if is_reconnection {
                self.reconnect_timeout
            } else {
                self.options.wait_timeout
            },
            cancellation_token: token.clone(),
            on_event: Some(Arc::new(on_event)),
            ..self.options.clone()
        }
    }
}

/// Takes the `reserved` listener or, if it has been used, binds `address` again.
fn take_listener(address: SocketAddr, reserved: &Mutex<Option<Listener>>) -> Result<Listener> {
    let listener = reserved.lock().unwrap_or_else(PoisonError::into_inner).take();
    Ok(listener.map_or_else(|| Listener::bind(address), Ok)?)
}
