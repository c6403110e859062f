//! Compressed files and archives.

use std::io::{Cursor, Write};

use veilset_lists::{Kind, ReadOptions, SpillContext, read_list_with_limit};

use crate::{assert_items, assert_rejected, compress_gzip, create_source};

const TABLE: &[u8] = b"name;host\nx;a.example\n";

pub fn create_zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for &(name, contents) in members {
        archive
            .start_file(name, zip::write::SimpleFileOptions::default().compression_level(Some(2)))
            .unwrap();
        archive.write_all(contents).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn create_tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for &(name, contents) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(contents.len() as u64);
        archive.append_data(&mut header, name, contents).unwrap();
    }
    archive.into_inner().unwrap()
}

/// The output of `xz --check=crc32` for [`TABLE`]. The crate is built without its encoder.
const XZ_HEX: &str = "fd377a585a0000016922de36020021010c0000008f98419c0100156e616d653b686f73740a783b61\
    2e6578616d706c650a000000ba4f0b0900012a1652cc39bb9042990d010000000001595a";

#[test]
fn every_container_is_read_and_its_truncation_is_detected() {
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    bzip2.write_all(TABLE).unwrap();
    let members = [("README.md", &b"text"[..]), ("d/a.csv", TABLE), ("__MACOSX/d/._a.csv", b"x")];
    let files = [
        ("a.csv.xz", base16ct::mixed::decode_vec(XZ_HEX).unwrap()),
        ("a.csv.bz2", bzip2.finish().unwrap()),
        ("a.csv.zst", zstd::encode_all(TABLE, 1).unwrap()),
        ("a.zip", create_zip(&members)),
        ("a.zip", create_zip(&[("a.csv.gz", &compress_gzip(TABLE))])),
        ("a.tgz", compress_gzip(&create_tar(&members))),
    ];
    let options = ReadOptions::new(Kind::Domain);
    for (name, bytes) in files {
        assert_items(name, &bytes, &options, "a.example");
        assert_items("-", &bytes, &options, "a.example");
        assert_rejected(name, &bytes[..bytes.len() - 5], &options, "cannot");
    }
}

#[test]
fn an_archive_must_have_exactly_one_list() {
    let members = [("allow.txt", &b"a.example"[..]), ("block.txt", b"b.example")];
    for create_archive in [create_zip, create_tar] {
        assert_rejected(
            "a",
            create_archive(&members),
            &ReadOptions::new(Kind::Domain),
            "several files",
        );
        assert_rejected(
            "a",
            create_archive(&[("LICENSE", b"x")]),
            &ReadOptions::new(Kind::Domain),
            "no file",
        );
    }
}

#[test]
fn nesting_expansion_and_buffering_are_limited() {
    let options = ReadOptions::new(Kind::Domain);
    let nested = (0..4).fold(TABLE.to_vec(), |bytes, _| compress_gzip(&bytes));
    assert_rejected("a.gz", nested, &options, "limit of 3 layers");
    let comment = [&b"#"[..], &[b'x'; 500_000], b"\n"].concat();
    let frames = zstd::encode_all(&comment[..], 1).unwrap().repeat(400);
    assert_rejected("a.zst", frames, &options, "limit of 1000 times");
    let source = create_source("a.zip", create_zip(&[("a.csv", TABLE)]));
    let error =
        read_list_with_limit([source], &options, 50, &SpillContext::in_memory()).err().unwrap();
    assert!(error.to_string().contains("needs random access"), "{error}");
}
