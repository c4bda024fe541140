//! Saved filters beside the library's own.

use seenit_store::{Access, Options, SetFile, Settings};

use crate::golden::{WRITTEN, first_keys, path_of};
use crate::{apply, at};

fn dump(file: &SetFile, options: &Options) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut take = |chunk: &[u8]| {
        bytes.extend_from_slice(chunk);
        Ok(())
    };
    file.dump_filter(options, &mut take).unwrap();
    bytes
}

#[test]
fn a_filter_goes_through_the_library_encoding_and_back() {
    for kind in ["bloom", "bloom-window"] {
        let folder = tempfile::tempdir().unwrap();
        let (path, options) = (folder.path().join("set"), at(WRITTEN + 1200, Settings::default()));
        let (bytes, copy) = (dump(&SetFile::new(path_of(kind)), &options), SetFile::new(&path));
        assert!(copy.load_filter(&mut &bytes[..bytes.len() - 1], &options).is_err());
        assert!(!path.exists());
        assert!(copy.load_filter(&mut &bytes[..], &options).unwrap() > 4500);
        assert!(!apply(&path, Access::Read, &options, &first_keys()).contains(&true));
        assert!(dump(&copy, &options) == bytes);
    }
}
