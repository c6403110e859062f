//! Converts the keyword arguments of a connection to an endpoint.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::PyMapping;
use veilset::ConnectionError;
use veilset::channel::group::GroupFile;
use veilset::channel::{Identity, SecretError};
use veilset::connection::{self, ConnectionConfig, GroupSource, IdentitySource, SecretSource};

use crate::error::{InputError, Result};
use crate::keywords::{Keywords, parse_keyword};

/// Validated connection options, with the credentials loaded and the port reserved but not open.
#[pyclass(frozen, module = "veilset._native")]
pub struct Endpoint(Mutex<Option<connection::Endpoint>>);

#[pymethods]
impl Endpoint {
    #[new]
    fn new(py: Python, keywords: Keywords) -> Result<Self> {
        let config = ConnectionConfig {
            listen: keywords.get("listen")?,
            connect: keywords.get("connect")?,
            proxy: keywords.parse("proxy")?,
            secret: keywords.get("secret")?.map(parse_secret_source).transpose()?,
            cert: keywords.get("cert")?,
            key: keywords.get("key")?,
            ca: keywords.get("ca")?,
            peer_name: keywords.get("peer_name")?,
            timeout: keywords.get_duration("timeout")?,
            wait: keywords.get_duration("wait")?,
            relay: keywords.get("relay")?,
            group: extract_group_source(&keywords)?,
            identity: keywords.get("identity")?.map(parse_identity_source),
            min_members: keywords.get("min_members")?,
            topic: keywords.get("topic")?,
        };
        Ok(Self(Some(py.detach(|| config.open())?).into()))
    }

    /// Opens the port and returns its address, if this party listens.
    fn start_listening(&self) -> Result<Option<String>> {
        let endpoint = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        endpoint.as_ref().map_or(Ok(None), start_listening)
    }

    /// The credential that the peer must prove, as JSON.
    fn serialize_peer_identity(&self) -> String {
        let endpoint = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        serde_json::json!(endpoint.as_ref().and_then(connection::Endpoint::peer_identity))
            .to_string()
    }

    fn close(&self) {
        self.take().ok();
    }
}

impl Endpoint {
    pub fn take(&self) -> PyResult<connection::Endpoint> {
        let endpoint = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        endpoint.ok_or_else(|| InputError::new_err("the endpoint is closed"))
    }
}

/// Opens the endpoint's port and returns its address, if it has one.
pub fn start_listening(endpoint: &connection::Endpoint) -> Result<Option<String>> {
    endpoint.start_listening()?;
    Ok(endpoint.local_addr().map(|address| address.to_string()))
}

/// `secret` is a secret's text, or else the path of its file.
fn parse_secret_source(secret: PathBuf) -> PyResult<SecretSource> {
    match secret.to_string_lossy().parse() {
        Ok(secret) => Ok(SecretSource::Value(secret)),
        Err(error) if !matches!(error, SecretError::NotASecret) && !secret.is_file() => {
            Err(InputError::new_err(format!("secret: {error}")))
        }
        Err(_) => Ok(SecretSource::File(secret.clone())),
    }
}

/// `identity` is a private key's text, or else the path of its file.
fn parse_identity_source(identity: PathBuf) -> IdentitySource {
    let parsed = identity.to_string_lossy().parse();
    parsed.map_or(IdentitySource::File(identity), IdentitySource::Value)
}

/// `group` maps each member's name to its public key, or is the path of a group file.
fn extract_group_source(keywords: &Keywords) -> Result<Option<GroupSource>> {
    let group = keywords.get::<Bound<PyAny>>("group")?;
    let Some(members) = group.and_then(|group| group.cast_into::<PyMapping>().ok()) else {
        return Ok(keywords.get("group")?.map(GroupSource::File));
    };
    let members: Vec<(String, String)> = members.items()?.extract()?;
    let members = members
        .into_iter()
        .map(|(name, key)| parse_keyword(&format!("group[{name:?}]"), &key).map(|key| (name, key)));
    let file = GroupFile::new(members.collect::<PyResult<Vec<_>>>()?);
    Ok(Some(GroupSource::Value(
        file.map_err(|error| veilset::Error::from(ConnectionError::GroupFile(error)))?,
    )))
}

/// Saves a new private key in a new file at `path`, and returns its public key.
#[pyfunction]
pub fn generate_identity(path: PathBuf) -> Result<String> {
    let public_key = Identity::generate()
        .and_then(|identity| identity.create_file(path).map(|()| identity.public_key()));
    Ok(public_key
        .map_err(|error| veilset::Error::from(ConnectionError::Identity(error)))?
        .to_string())
}

/// Returns the text of a new secret, and saves it in a new file at `path` if that is given.
#[pyfunction]
pub fn generate_secret(path: Option<PathBuf>) -> Result<String> {
    Ok(connection::create_secret(path.as_deref())?.expose_text().to_string())
}

/// Returns the text of the secret that `secret` is or names, or else of the environment's.
#[pyfunction]
pub fn load_secret_text(secret: Option<PathBuf>) -> Result<String> {
    let source = secret.map(parse_secret_source).transpose()?;
    Ok(connection::load_secret(source.as_ref())?.expose_text().to_string())
}
