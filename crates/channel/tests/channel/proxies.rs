//! HTTP proxies: their text form, responses and logins.

use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use veilset_channel::{ConnectionOptions, Error, Proxy, ProxyFailure, connect, validate_address};

use crate::support::*;

/// `me:p@ss:w/rd`, encoded with coreutils' `base64`.
const AUTHORIZATION: &str = "Proxy-Authorization: Basic bWU6cEBzczp3L3Jk";

/// Starts a proxy that tunnels to `target` only. It gives the `n`th request the statuses in
/// `responses[n]`, or 407 if `requires_login` is set and the request has another login.
pub fn start_proxy(
    target: SocketAddr,
    responses: &'static [&'static [u16]],
    requires_login: bool,
) -> SocketAddr {
    let request_count = Arc::new(AtomicUsize::new(0));
    start_server(move |mut socket| {
        let lines = BufReader::new(&socket).lines().map(Result::unwrap);
        let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        assert_eq!(request[..2], [format!("CONNECT {target} HTTP/1.1"), format!("Host: {target}")]);
        let statuses = if requires_login && request[2..] != [AUTHORIZATION] {
            &[407]
        } else {
            responses[request_count.fetch_add(1, Ordering::SeqCst)]
        };
        for status in statuses {
            write!(socket, "HTTP/1.1 {status} Reason\r\nVia: test\r\n\r\n").unwrap();
        }
        if statuses.contains(&200) {
            TcpForwarder::default().forward_connection(&socket, target);
        }
    })
}

pub fn create_proxy_options(login: &str, proxy_address: SocketAddr) -> ConnectionOptions {
    let proxy = format!("http://{login}{proxy_address}/").parse().unwrap();
    ConnectionOptions { proxy: Some(proxy), ..create_options() }
}

#[test]
fn temporary_statuses_are_retried_and_interim_responses_skipped() {
    let listener = TestListener::start_default();
    let address = listener.address;
    let options = create_proxy_options("", start_proxy(address, &[&[100, 403]], false));
    assert_fails!(connect(address, &CREDENTIALS, &options), Error::Proxy { .. }, "status 403");
    let responses: &[&[u16]] = &[&[503], &[502], &[408], &[429], &[100, 102, 200]];
    let options = create_proxy_options("", start_proxy(address, responses, false));
    assert_exchange_succeeds(listener.connect_via(address, &options));
}

#[test]
fn login_is_sent_with_or_without_percent_encoding() {
    for login in ["me:p%40ss%3Aw%2Frd@", "me:p@ss:w/rd@"] {
        let listener = TestListener::start_default();
        let (address, proxy) = (listener.address, start_proxy(listener.address, &[&[200]], true));
        let connect_as =
            |login| connect(address, &CREDENTIALS, &create_proxy_options(login, proxy));
        assert_fails!(connect_as(""), Error::Proxy { failure: ProxyFailure::LoginRequired, .. });
        let error = connect_as("me:hunter2@").unwrap_err();
        assert!(matches!(error, Error::Proxy { failure: ProxyFailure::LoginRejected, .. }));
        assert!(!format!("{error} {error:?}").contains("hunter2"));
        assert_exchange_succeeds((connect_as(login).unwrap(), listener.result().unwrap()));
    }
}

#[test]
fn response_that_is_not_http_is_reported_without_retry() {
    let proxy = start_server(|mut socket| {
        socket.write_all(b"SSH-2.0-test\r\n").unwrap();
        std::io::copy(&mut socket, &mut std::io::sink()).ok();
    });
    let result = connect(proxy, &CREDENTIALS, &create_proxy_options("", proxy));
    assert_fails!(result, Error::Proxy { failure: ProxyFailure::InvalidResponse, .. });
}

#[test]
fn proxy_urls_parse_and_never_expose_the_password() {
    let parse = |text: &str| text.parse::<Proxy>();
    assert_eq!(parse("HTTP://[::1]:3128/").unwrap(), parse("[::1]:3128").unwrap());
    assert_eq!(parse("http://proxy").unwrap(), parse("proxy:80").unwrap());
    let debug_text = format!("{:?}", parse("me:hunter2@proxy:1").unwrap());
    assert_eq!(debug_text, r#"Proxy { address: "proxy:1", has_login: true }"#);
    for text in ["hunter2", "https://me:hunter2@proxy:1", "http://me:hunter2", "me:hunter2@p:x"] {
        let error = parse(text).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter2"));
    }
    let error = validate_address("http://me:hunter2@proxy:1").unwrap_err();
    assert!(!error.to_string().contains("hunter2"));
}
