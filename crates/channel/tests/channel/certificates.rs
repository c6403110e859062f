//! Certificates in place of a secret.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use veilset_channel::{Credentials, Error, connect};

use crate::support::*;

/// A certificate and its key, in PEM.
type PemPair = [String; 2];

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Self {
        let params = create_self_signed_params(&[]);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn issue_certificate(&self, name: &str) -> PemPair {
        let (params, key) = (CertificateParams::new([name.into()]), KeyPair::generate().unwrap());
        [params.unwrap().signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem()]
    }

    /// Credentials that present `own`, and expect this authority's certificate for `peer_name`.
    pub fn create_credentials(&self, own: PemPair, peer_name: &str) -> Credentials {
        load_credentials([&own[0], &own[1], &self.0.pem()], peer_name).unwrap()
    }
}

/// As `openssl req -x509` sets them: the certificate is also an authority.
fn create_self_signed_params(names: &[&str]) -> CertificateParams {
    let names = Vec::from_iter(names.iter().map(|name| name.to_string()));
    let mut params = CertificateParams::new(names).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
}

fn sign_with_own_key(params: CertificateParams) -> PemPair {
    let key = KeyPair::generate().unwrap();
    [params.self_signed(&key).unwrap().pem(), key.serialize_pem()]
}

/// Loads credentials from the contents of the certificate, key and CA files.
pub fn load_credentials(
    files: [impl AsRef<[u8]>; 3],
    peer_name: &str,
) -> Result<Credentials, String> {
    let directory = tempfile::tempdir().unwrap();
    let paths = ["own.pem", "own.key", "ca.pem"].map(|name| directory.path().join(name));
    paths.iter().zip(files).for_each(|(path, contents)| fs::write(path, contents).unwrap());
    Credentials::from_certificate_files(&paths[0], &paths[1], &paths[2], peer_name)
        .map_err(|error| error.to_string())
}

/// Whether `verifier` accepts `subject` as a client, which must equal its verdict on a server.
fn is_accepted(verifier: &Credentials, subject: &Credentials) -> bool {
    let [as_client, as_server] =
        [(verifier, subject), (subject, verifier)].map(|(server, client)| {
            let options = create_options();
            let listener = TestListener::start(LOOPBACK, server, options.clone());
            let result = connect(listener.address, client, &create_options());
            options.cancellation_token.cancel();
            result
                .inspect_err(|error| assert!(error.is_authentication_failure(), "{error}"))
                .is_ok()
        });
    assert_eq!(as_client, as_server);
    as_client
}

#[test]
fn only_the_named_peer_of_the_trusted_authority_is_accepted() {
    let (trusted, other) = (Authority::new(), Authority::new());
    let bob = trusted.create_credentials(trusted.issue_certificate("bob"), "alice");
    let listener = TestListener::start(LOOPBACK, &bob, create_options());
    let rejected = [
        (trusted.create_credentials(trusted.issue_certificate("carol"), "bob"), "rejected our"),
        (trusted.create_credentials(other.issue_certificate("alice"), "bob"), "rejected our"),
        (trusted.create_credentials(trusted.issue_certificate("alice"), "carol"), "not acceptable"),
        (other.create_credentials(trusted.issue_certificate("alice"), "bob"), "not acceptable"),
        (CREDENTIALS.clone(), "one side uses a secret"),
    ];
    for (credentials, cause) in rejected {
        let result = connect(listener.address, &credentials, &create_options());
        assert_fails!(result, Error::Authentication(_), cause);
        assert!(listener.wait_for_rejection().is_authentication_failure());
    }
    let alice = trusted.create_credentials(trusted.issue_certificate("alice"), "bob");
    let channel = connect(listener.address, &alice, &create_options()).unwrap();
    assert_exchange_succeeds((channel, listener.result().unwrap()));

    let result = connect(TestListener::start_default().address, &alice, &create_options());
    assert_fails!(result, Error::Authentication(_), "one side uses a secret");
}

#[test]
fn exact_match_is_accepted_if_it_is_valid_and_identifies_the_peer() {
    let create = |names| sign_with_own_key(create_self_signed_params(names));
    let (bob, unnamed, named) = (create(&["bob"]), create(&[]), create(&["alice"]));
    let mut params = create_self_signed_params(&["alice"]);
    params.not_after = rcgen::date_time_ymd(2001, 1, 1);
    let expired = sign_with_own_key(params);
    let issued = Authority::new().issue_certificate("alice");
    let cases: [(&PemPair, &[&PemPair], &str, bool); _] = [
        (&named, &[&named], "alice", true),
        (&unnamed, &[&unnamed], "alice", true),
        (&issued, &[&issued], "alice", true),
        (&named, &[&unnamed, &named], "alice", true),
        (&named, &[&named], "carol", false),
        (&unnamed, &[&unnamed, &named], "alice", false),
        (&create(&["alice"]), &[&named], "alice", false),
        (&create(&[]), &[&unnamed], "alice", false),
        (&expired, &[&expired], "alice", false),
    ];
    for (index, (presented, trusted, peer_name, expected)) in cases.into_iter().enumerate() {
        let ca = String::from_iter(trusted.iter().map(|pair| &*pair[0]));
        let verifier = load_credentials([&bob[0], &bob[1], &ca], peer_name).unwrap();
        let subject = load_credentials([&presented[0], &presented[1], &bob[0]], "bob").unwrap();
        assert_eq!(is_accepted(&verifier, &subject), expected, "case {index}");
    }
}

#[test]
fn pem_files_load_with_a_byte_order_mark_and_crlf() {
    let [certificate, key] = sign_with_own_key(create_self_signed_params(&["alice"]));
    let texts = [&certificate, &key, &certificate]
        .map(|text| format!("\u{feff}{}", text.replace('\n', "\r\n")));
    let utf16 =
        texts.each_ref().map(|text| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));
    let [first, second] = [load_credentials(texts, "alice"), load_credentials(utf16, "alice")];
    assert!(is_accepted(&first.unwrap(), &second.unwrap()));
}

#[test]
fn invalid_files_are_named_with_the_cause() {
    let authority = Authority::new();
    let [[certificate, key], [_, other_key]] = [(); 2].map(|()| authority.issue_certificate("a"));
    let truncated_key = &key[..key.len() / 2];
    let cases = [
        ([&*key, &key, &certificate], "own.pem\" as PEM certificates: it contains none"),
        ([&certificate, &certificate, &certificate], "own.key\" as a PEM private key"),
        ([&certificate, &other_key, &certificate], "not the key of the certificate"),
        ([&certificate, truncated_key, &certificate], "an END line is missing"),
        ([&certificate, &key, ""], "ca.pem\" as PEM certificates"),
    ];
    for (files, expected) in cases {
        let message = load_credentials(files, "bob").unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
    let message = load_credentials([&certificate, &key, &certificate], "Bob Ltd").unwrap_err();
    assert!(message.contains("host name"));
}

/// Runs `script` in a new directory, and returns a function that reads the files it created.
#[cfg(unix)]
fn run_script(script: &str) -> impl Fn(&str) -> Vec<u8> + use<> {
    let directory = tempfile::tempdir().unwrap();
    let mut command = std::process::Command::new("sh");
    let output = command.args(["-ec", script]).current_dir(&directory).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    move |name| fs::read(directory.path().join(name)).unwrap()
}

#[cfg(unix)]
fn get_documented_recipe() -> &'static str {
    let mut blocks = include_str!("../../../../docs/network.md").split("```");
    blocks
        .find_map(|block| block.strip_prefix("sh\n").filter(|code| code.starts_with("openssl")))
        .unwrap()
}

#[test]
#[cfg(unix)]
fn documented_and_stock_openssl_certificates_connect_directly_and_through_a_relay() {
    let stock_recipe = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=north -keyout north.key -out north.pem";
    for recipe in [get_documented_recipe(), stock_recipe] {
        let read_file = run_script(&format!("{recipe}\n{}", recipe.replace("north", "south")));
        let [north, south] = [("north", "south"), ("south", "north")].map(|(own, peer)| {
            let names = [format!("{own}.pem"), format!("{own}.key"), format!("{peer}.pem")];
            load_credentials(names.map(|name| read_file(&name)), &format!("{peer}.example"))
                .unwrap()
        });
        assert!(is_accepted(&north, &south));
        let options = create_options();
        let parties = [&north, &south].map(|credentials| (*SHARED_RELAY, credentials, &options));
        assert_exchange_succeeds(connect_through_relay(parties));
    }
}

#[test]
#[cfg(unix)]
fn encrypted_der_and_version_1_files_are_explained() {
    let conversions = "
        openssl pkey -in north.key -aes128 -passout pass:example -out pkcs8.key
        openssl pkey -in north.key -aes128 -passout pass:example -traditional -out legacy.key
        openssl pkey -in north.key -outform DER -out der.key
        openssl x509 -in north.pem -outform DER -out north.der";
    let read_file = run_script(&[get_documented_recipe(), conversions].concat());
    let cases = [
        (["north.pem", "pkcs8.key", "north.pem"], "the key is encrypted"),
        (["north.pem", "legacy.key", "north.pem"], "the key is encrypted"),
        (["north.pem", "der.key", "north.pem"], "`openssl pkey -inform DER"),
        (["north.der", "north.key", "north.pem"], "`openssl x509 -inform DER"),
        (["north.pem", "north.key", "north.der"], "`openssl x509 -inform DER"),
    ];
    for (names, expected) in cases {
        let message = load_credentials(names.map(&read_file), "south.example").unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
    let version_1 = include_bytes!("../data/version_1_certificate.pem").to_vec();
    let files = [version_1, read_file("north.key"), read_file("north.pem")];
    assert!(load_credentials(files, "south.example").unwrap_err().contains("X.509 version 1"));
}
