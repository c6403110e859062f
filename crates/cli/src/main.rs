//! The `veilset` command.
#![forbid(unsafe_code)]

#[global_allocator]
static ALLOCATOR: veilset::HugePageAllocator = veilset::HugePageAllocator;

fn main() -> std::process::ExitCode {
    veilset_cli::main(std::env::args_os()).into()
}
