//! The channel as its users see it. Every socket here is one that the test opened on loopback.

mod certificates;
mod connecting;
mod group_files;
mod groups;
mod messages;
mod proxies;
mod relay;
mod settings;
mod streams;
mod support;
