//! The library as its users see it.

mod conformance;
mod coverage;
mod covering;
mod disclosure;
mod envelopes;
mod handshake;
mod known_answers;
mod malicious;
mod planner;
mod policies;
mod post_quantum;
mod privacy;
mod records;
mod rejections;
mod server;
mod shards;
mod support;
mod timing;
