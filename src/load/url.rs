//! The little that loading needs to know of URLs. The handler that fetches one is what validates it.

use std::path::PathBuf;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::error::{Result, err};

/// What a relative path cannot carry into a URL as it is.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

const HUB_QUERY: &str = "?tfjs-format=file";

/// `scheme://authority`, the path, and the query with its `?`. A fragment is dropped.
fn split(url: &str) -> (&str, &str, &str) {
    let url = url.split('#').next().unwrap_or_default();
    let (before, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    let host = scheme(before).map_or(0, |scheme| scheme.len() + "://".len());
    let path = if host == 0 { 0 } else { before[host..].find('/').map_or(before.len(), |slash| host + slash) };
    (&before[..path], &before[path..], query)
}

/// In lower case; `None` for a plain path.
pub(super) fn scheme(url: &str) -> Option<String> {
    let (scheme, _) = url.split_once("://")?;
    let is_valid = scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
    (is_valid && !scheme.is_empty()).then(|| scheme.to_ascii_lowercase())
}

pub(super) fn query(url: &str) -> &str {
    split(url).2
}

pub(super) fn file_name(url: &str) -> &str {
    split(url).1.rsplit('/').next().unwrap_or_default()
}

/// Two spellings of one origin may compare as different, which only withholds the headers.
pub(super) fn same_origin(a: &str, b: &str) -> bool {
    split(a).0.eq_ignore_ascii_case(split(b).0)
}

/// The URL for a message, without the password or the query, which may be secrets.
pub(super) fn printable(url: &str) -> String {
    let (origin, path, _) = split(url);
    let origin = match origin.split_once("://").zip(origin.rsplit_once('@')) {
        Some(((scheme, _), (_, host))) => format!("{scheme}://{host}"),
        None => origin.to_owned(),
    };
    format!("{origin}{path}").escape_debug().to_string()
}

/// The file that a path or a `file://` URL names.
pub(super) fn to_path(url: &str) -> Result<PathBuf> {
    let (origin, path, _) = split(url);
    if origin.is_empty() {
        return Ok(url.into());
    }
    let is_local = ["file://", "file://localhost"].iter().any(|local| origin.eq_ignore_ascii_case(local));
    let decoded = percent_decode_str(path).decode_utf8().ok().filter(|_| is_local);
    decoded
        .map(|path| path.as_ref().into())
        .ok_or_else(|| err!(InvalidArgument, "{} is not a local file", printable(url)))
}

fn folder(url: &str) -> String {
    let (origin, path, _) = split(url);
    let root = if origin.is_empty() { "" } else { "/" };
    format!("{origin}{}", path.rfind('/').map_or(root, |slash| &path[..=slash]))
}

/// A file beside the one at `url`, with the same query.
pub(super) fn sibling(url: &str, relative: &str) -> String {
    format!("{}{}{}", folder(url), utf8_percent_encode(relative, RESERVED), query(url))
}

/// A file in the folder at `url`, with that one's query or else with `query`.
pub(super) fn in_folder(url: &str, name: &str, query: &str) -> String {
    let (origin, path, own) = split(url);
    format!("{origin}{}/{name}{}", path.trim_end_matches('/'), if own.is_empty() { query } else { own })
}

/// Whether the URL is a module's page on TensorFlow Hub, and not one of its files.
pub(super) fn is_hub_module(url: &str) -> bool {
    split(url).0.eq_ignore_ascii_case("https://tfhub.dev") && !file_name(url).contains('.') && query(url).is_empty()
}

pub(super) fn in_hub_module(url: &str, name: &str) -> String {
    let file = in_folder(url, name, HUB_QUERY);
    if file.contains(&HUB_QUERY[1..]) { file } else { format!("{file}&{}", &HUB_QUERY[1..]) }
}

/// Where a redirect from `url` leads.
pub(super) fn resolve(url: &str, location: &str) -> String {
    let (origin, path, _) = split(url);
    match location.as_bytes() {
        _ if scheme(location).is_some() => location.to_owned(),
        [b'/', b'/', ..] => format!("{}:{location}", scheme(url).unwrap_or_default()),
        [b'/', ..] => format!("{origin}{location}"),
        [b'?', ..] => format!("{origin}{path}{location}"),
        _ => format!("{}{location}", folder(url)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn siblings_keep_the_folder_and_the_query() {
        assert_eq!(sibling("https://h/a/model.json?k=/1#top", "w/é 1?.bin"), "https://h/a/w/%C3%A9%201%3F.bin?k=/1");
        assert_eq!(sibling("https://h", "w"), "https://h/w");
        assert_eq!(sibling("store://model.json", "w"), "store://model.json/w");
        assert_eq!(sibling("model.json", "w"), "w");
    }

    #[test]
    fn a_hub_module_names_its_files() {
        let module = "https://tfhub.dev/google/net/1";
        assert!(is_hub_module(module) && !is_hub_module("https://tfhub.dev/google/net/1/model.json"));
        assert_eq!(in_hub_module(module, "g.pb"), "https://tfhub.dev/google/net/1/g.pb?tfjs-format=file");
        assert_eq!(in_hub_module("http://h/m/?k=1", "g.pb"), "http://h/m/g.pb?k=1&tfjs-format=file");
    }

    #[test]
    fn redirects_resolve_against_their_request() {
        let cases =
            [("https://o/x", "https://o/x"), ("//o/x", "http://o/x"), ("/x", "http://h/x"), ("x", "http://h/a/x")];
        for (location, expected) in cases {
            assert_eq!(resolve("http://h/a/b?q", location), expected);
        }
        assert!(same_origin("http://h/a", "HTTP://H/b") && !same_origin("http://h/a", "http://h@o/a"));
    }

    #[test]
    fn messages_leave_out_secrets() {
        assert_eq!(printable("https://me:secret@h/a?token=secret"), "https://h/a");
    }

    #[test]
    fn file_urls_are_decoded() {
        assert_eq!(to_path("file:///a%20b/c").unwrap(), PathBuf::from("/a b/c"));
        assert_eq!(to_path("a%20b?.pb").unwrap(), PathBuf::from("a%20b?.pb"));
        assert!(to_path("file://elsewhere/c").is_err());
    }
}
